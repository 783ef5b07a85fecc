//! The other replicas that this one can reach. They are found by greeting addresses, and from then
//! on known by their ids, so a replica may move and an address may change hands.

mod contact;
mod greeting;
mod lane;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use contact::Contact;
pub(super) use contact::{Addressing, Owed};

use super::raft::{self, Proposal, Term};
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
    /// A digest of its `--replicas`.
    pub(super) list: u64,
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An address that is being greeted.
struct Link {
    /// Or why there is none.
    contact: Result<Arc<Contact>, String>,
    last_heard: Instant,
    greet_now: Arc<Notify>,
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
        links.values().filter_map(|link| link.contact.as_ref().ok()).find(|it| it.id == id).cloned()
    }

    /// Why nobody answers at `address`, and since when.
    pub(super) fn silence(&self, address: &str) -> Option<(String, Instant)> {
        let links = self.by_address.read();
        let link = links.get(address)?;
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
