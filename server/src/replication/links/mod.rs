//! The other replicas that this one can reach. They are found by greeting addresses, and from then
//! on known by their ids, so a replica may move and an address may change hands.

mod contact;
mod greeting;
mod lane;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use contact::Contact;
pub(super) use contact::{Addressing, Owed};

use super::raft::{self, Proposal, Term};
use super::standing::Standing;
use super::standing::runs::Mark;
use super::view::{Capacity, ReplicaId};
use crate::store::{PreparedId, Uid};

/// A rare message to one replica.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Control {
    Raft(raft::Message),
    /// For the leader.
    Propose(Proposal),
    /// Send me what I lack of this filter.
    Pull {
        epoch: u64,
        version: u64,
        term: Option<Term>,
        uid: Uid,
    },
    /// For the writer of `term`: what becomes of this staged file?
    AskStaged {
        term: Term,
        id: PreparedId,
    },
}

/// What a replica says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Hello {
    pub(super) id: ReplicaId,
    pub(super) boot: u64,
    pub(super) cluster: Option<Uuid>,
    /// Its own entry in its `--replicas`, once it has found it.
    pub(super) address: Option<String>,
    /// Its address in the membership if it answers there, and otherwise `address`.
    pub(super) seat: Option<String>,
    /// Its `--replicas`.
    pub(super) listed: BTreeSet<String>,
    pub(super) standing: Standing,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) former_cluster: Option<Uuid>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) former_version: Option<u64>,
    /// The runs of other replicas that it calls on to join the cluster that it is recovering.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) summoned: Vec<u64>,
    pub(super) has_filters: bool,
    /// Some or all of the filters of which it may have lost keys.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) damaged: Vec<Uid>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_founder: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_rebuilding: bool,
    pub(super) is_ready: bool,
    pub(super) is_fit_to_write: bool,
    pub(super) capacity: Capacity,
    /// Until it is first ready in this run of the process, the newest epoch that it has heard of.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) fresh_in: Option<u64>,
    pub(super) epoch: u64,
    /// The members and joiners of that epoch.
    pub(super) everyone: Vec<ReplicaId>,
    /// Of the last entry that it has applied.
    pub(super) term: Option<Term>,
    /// Those that have all that it had when that epoch and that term began.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) copied_to: Vec<ReplicaId>,
    /// Those that lack some of its bits, and for how many whole seconds, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) behind: BTreeMap<ReplicaId, u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) problem: Option<String>,
}

/// A [`Hello`], with what changes too often to count as news.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) hello: Hello,
    pub(super) version: u64,
    pub(super) catalog_digest: u64,
    /// The version that all of its Raft log would lead to.
    pub(super) log_length: u64,
    /// Its wall clock, since the Unix epoch.
    pub(super) micros: u64,
    pub(super) mark: Option<Mark>,
    /// The last mark that it has of each other replica.
    pub(super) witnessed: BTreeMap<ReplicaId, Mark>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An address that is being greeted.
struct Link {
    /// Or why there is none.
    contact: Result<Arc<Contact>, String>,
    last_heard: Instant,
    greet_now: Arc<Notify>,
    /// A greeting has been answered, or has failed.
    was_tried: bool,
    /// This very process answers there.
    leads_here: bool,
}

#[derive(Default)]
pub(super) struct Links {
    by_address: RwLock<BTreeMap<String, Link>>,
    own_address: RwLock<Option<String>>,
    /// An address may need a link.
    has_new_address: Notify,
    /// Addresses from which others have greeted this replica.
    callers: RwLock<Vec<String>>,
}

impl Links {
    pub(super) fn contacts(&self) -> Vec<Arc<Contact>> {
        self.by_address
            .read()
            .values()
            .filter_map(|link| link.contact.as_ref().ok().cloned())
            .collect()
    }

    pub(super) fn contact(&self, id: ReplicaId) -> Option<Arc<Contact>> {
        let links = self.by_address.read();
        let contacts = links.values().filter_map(|link| link.contact.as_ref().ok());
        contacts.filter(|it| it.id == id).min_by_key(|it| !it.is_fellow).cloned()
    }

    /// The replica `id`, if it counts together with this one.
    pub(super) fn fellow(&self, id: ReplicaId) -> Option<Arc<Contact>> {
        let links = self.by_address.read();
        let mut contacts = links.values().filter_map(|link| link.contact.as_ref().ok());
        contacts.find(|it| it.id == id && it.is_fellow).cloned()
    }

    pub(super) fn leads_here(&self, address: &str) -> bool {
        self.by_address.read().get(address).is_some_and(|link| link.leads_here)
    }

    pub(super) fn has_tried(&self, address: &str) -> bool {
        self.by_address.read().get(address).is_some_and(|link| link.was_tried)
    }

    /// Why nobody answers at `address`, and since when.
    pub(super) fn silence(&self, address: &str) -> Option<(String, Instant)> {
        let links = self.by_address.read();
        let link = links.get(address).filter(|link| !link.leads_here)?;
        link.contact.as_ref().err().map(|why| (why.clone(), link.last_heard))
    }

    pub(super) fn own_address(&self) -> Option<String> {
        self.own_address.read().clone()
    }

    /// A replica that is gone may have given this one bits that it will never give the others.
    pub(super) fn owe_everyone(&self) {
        self.contacts().iter().for_each(|contact| contact.owe_everything());
    }

    /// This replica has news.
    pub(super) fn greet_everyone(&self) {
        self.by_address.read().values().for_each(|link| link.greet_now.notify_one());
    }

    /// All that is known of a replica comes from its answers, which cannot overtake each other.
    /// Its own greeting only says that it is time to ask.
    pub(super) fn note_greeting(&self, hello: &Hello) {
        let Some(address) = &hello.address else { return };
        match self.by_address.read().get(address) {
            Some(link) if link.contact.as_ref().is_ok_and(|it| it.hello() == *hello) => {}
            Some(link) => link.greet_now.notify_one(),
            None => {
                self.callers.write().push(address.clone());
                self.has_new_address.notify_one();
            }
        }
    }
}
