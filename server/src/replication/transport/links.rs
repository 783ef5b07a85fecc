//! Every address that is being greeted, and who answers there.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

use super::contact::Contact;
use crate::replication::protocol::{Hello, ReplicaId};

#[derive(Default)]
pub(crate) struct Links {
    by_address: RwLock<BTreeMap<String, Link>>,
    /// This replica's entry in its `--replicas`.
    own_address: RwLock<Option<String>>,
    /// Addresses with no link yet, from which others have greeted this replica.
    callers: Mutex<Vec<String>>,
    has_callers: Notify,
}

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

/// Why nobody answers at an address, and since when.
pub(crate) struct Silence {
    pub(crate) cause: String,
    pub(crate) since: Instant,
}

impl Links {
    pub(crate) fn contacts(&self) -> Vec<Arc<Contact>> {
        let links = self.by_address.read();
        links.values().filter_map(|link| link.contact.as_ref().ok().cloned()).collect()
    }

    pub(crate) fn trusted_contacts(&self) -> Vec<Arc<Contact>> {
        let mut contacts = self.contacts();
        contacts.retain(|contact| contact.is_trusted);
        contacts
    }

    /// If two answer as `id`, the one that is trusted.
    pub(crate) fn contact(&self, id: ReplicaId) -> Option<Arc<Contact>> {
        let links = self.by_address.read();
        let contacts = links.values().filter_map(|link| link.contact.as_ref().ok());
        contacts
            .filter(|contact| contact.id == id)
            .min_by_key(|contact| !contact.is_trusted)
            .cloned()
    }

    pub(crate) fn trusted_contact(&self, id: ReplicaId) -> Option<Arc<Contact>> {
        self.contact(id).filter(|contact| contact.is_trusted)
    }

    pub(crate) fn leads_here(&self, address: &str) -> bool {
        self.by_address.read().get(address).is_some_and(|link| link.leads_here)
    }

    pub(crate) fn has_tried(&self, address: &str) -> bool {
        self.by_address.read().get(address).is_some_and(|link| link.was_tried)
    }

    pub(crate) fn silence(&self, address: &str) -> Option<Silence> {
        let links = self.by_address.read();
        let link = links.get(address).filter(|link| !link.leads_here)?;
        let cause = link.contact.as_ref().err()?.clone();
        Some(Silence { cause, since: link.last_heard })
    }

    pub(crate) fn own_address(&self) -> Option<String> {
        self.own_address.read().clone()
    }

    /// `choose` is given the present one.
    pub(crate) fn update_own_address(
        &self,
        choose: impl FnOnce(Option<&String>) -> Option<String>,
    ) {
        let mut own = self.own_address.write();
        let chosen = choose(own.as_ref());
        if *own != chosen {
            *own = chosen;
            drop(own);
            self.greet_everyone();
        }
    }

    /// For when this replica may have bits that nobody else is going to pass on.
    pub(crate) fn repair_everyone(&self) {
        for contact in self.contacts() {
            contact.backlog.add_everything();
        }
    }

    /// This replica has news.
    pub(crate) fn greet_everyone(&self) {
        for link in self.by_address.read().values() {
            link.greet_now.notify_one();
        }
    }

    /// All that is known of a replica comes from its replies, which cannot overtake each other.
    /// Its own greeting only says that it is time to ask.
    pub(crate) fn note_greeting(&self, hello: &Hello, own_cluster: Option<Uuid>) {
        let Some(address) = &hello.address else { return };
        match self.by_address.read().get(address) {
            Some(link) if link.contact.as_ref().is_ok_and(|known| known.hello() == *hello) => {}
            Some(link) => link.greet_now.notify_one(),
            // A wrong name has led it here. If this one called back, they would never stop.
            None if hello.is_outside(own_cluster) => {}
            None => {
                self.callers.lock().push(address.clone());
                self.has_callers.notify_one();
            }
        }
    }

    pub(crate) async fn wait_for_callers(&self) {
        self.has_callers.notified().await;
    }

    pub(crate) fn take_callers(&self) -> Vec<String> {
        std::mem::take(&mut self.callers.lock())
    }

    /// None if `address` has a link already. Otherwise what is notified when a greeting is due early.
    pub(crate) fn add(&self, address: &str) -> Option<Arc<Notify>> {
        let mut links = self.by_address.write();
        let Entry::Vacant(vacant) = links.entry(address.into()) else { return None };
        let link = vacant.insert(Link {
            contact: Err("it has not answered yet".into()),
            last_heard: Instant::now(),
            greet_now: Arc::default(),
            was_tried: false,
            leads_here: false,
        });
        Some(Arc::clone(&link.greet_now))
    }

    pub(crate) fn remove(&self, address: &str) {
        self.by_address.write().remove(address);
    }

    /// Returns what was there before.
    pub(crate) fn set_contact(
        &self,
        address: &str,
        contact: Result<Arc<Contact>, String>,
    ) -> Option<Result<Arc<Contact>, String>> {
        let mut links = self.by_address.write();
        Some(std::mem::replace(&mut links.get_mut(address)?.contact, contact))
    }

    pub(crate) fn note_tried(&self, address: &str, leads_here: bool) {
        if let Some(link) = self.by_address.write().get_mut(address) {
            link.was_tried = true;
            link.leads_here = leads_here;
        }
    }

    pub(crate) fn note_heard(&self, address: &str) {
        if let Some(link) = self.by_address.write().get_mut(address) {
            link.last_heard = Instant::now();
        }
    }

    pub(crate) fn last_heard(&self, address: &str) -> Option<Instant> {
        Some(self.by_address.read().get(address)?.last_heard)
    }
}
