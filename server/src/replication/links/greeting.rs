//! Greeting every known address, to find who is there and to notice when they go.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::contact::{self, Answer, Contact};
use super::{Hello, Link};
use crate::error::Quoted;
use crate::replication::Replica;
use crate::replication::standing::{Fault, Standing};

/// Calls wait for a majority, never for one replica, so nothing depends on noticing quickly.
const PERIOD: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

/// For a first greeting after one that timed out, in case it is the look-up that is slow.
const LONG_PATIENCE: Duration = Duration::from_secs(10);

/// An address that is neither listed nor a member's is dropped after this much silence.
const STRANGER_PATIENCE: Duration = Duration::from_secs(10);

impl Replica {
    /// Keeps a link to every address that matters.
    pub(in crate::replication) async fn keep_links(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        loop {
            let mut addresses = self.known_addresses();
            addresses.extend(self.links.callers.write().drain(..));
            for address in addresses {
                let mut links = self.links.by_address.write();
                if let Entry::Vacant(vacant) = links.entry(address.clone()) {
                    let greet_now = Arc::new(Notify::new());
                    tasks.spawn(Arc::clone(&self).keep_link(address, Arc::clone(&greet_now)));
                    let contact = Err("it has not answered yet".into());
                    vacant.insert(Link {
                        contact,
                        last_heard: Instant::now(),
                        greet_now,
                        was_tried: false,
                        leads_here: false,
                    });
                }
            }
            while tasks.try_join_next().is_some() {}
            let _ = timeout(PERIOD, self.links.has_new_address.notified()).await;
        }
    }

    fn known_addresses(&self) -> BTreeSet<String> {
        let view = self.view();
        let members = view.iter().flat_map(|view| view.everyone());
        members.map(|(_, address)| address.into()).chain(self.listed.iter().cloned()).collect()
    }

    /// Whether a server at `address` that is not of this cluster should take no calls. Only the
    /// cluster that has most of the listed addresses may say so, or two would stop each other.
    pub(super) fn expects_replica_at(&self, address: &str) -> bool {
        let contacts = self.links.contacts();
        let fellows =
            contacts.iter().filter(|it| it.is_fellow && self.listed.contains(&it.address));
        let has_most = 2 * (fellows.count() + 1) > self.listed.len();
        has_most && self.reaches_majority() && self.known_addresses().contains(address)
    }

    async fn keep_link(self: Arc<Self>, address: String, greet_now: Arc<Notify>) {
        let mut patience = PATIENCE;
        loop {
            let began = Instant::now();
            let outcome = self.converse(&address, &greet_now, patience).await;
            self.note_outcome(&address, outcome.is_ok());
            let Err(why) = outcome else {
                // A name can lead here by mistake, so it is looked up again.
                sleep(PERIOD).await;
                match self.known_addresses().contains(&address) {
                    true => continue,
                    false => break,
                }
            };
            let (lost, silence) = self
                .update(&address, |link| {
                    (
                        std::mem::replace(&mut link.contact, Err(why.clone())),
                        link.last_heard.elapsed(),
                    )
                })
                .unwrap_or((Err(String::new()), Duration::MAX));
            let has_timed_out = lost.is_err() && began.elapsed() >= patience;
            patience = if has_timed_out && patience == PATIENCE { LONG_PATIENCE } else { PATIENCE };
            if let Ok(contact) = &lost {
                if contact.is_fellow {
                    tracing::info!(address, "lost touch with a replica: {why}");
                }
                self.links.owe_everyone();
            } else if silence > STRANGER_PATIENCE && !self.known_addresses().contains(&address) {
                break;
            } else {
                if lost.is_err_and(|before| before != why) {
                    tracing::info!(address, "cannot reach a replica: {why}");
                }
                let _ = timeout(RETRY, greet_now.notified()).await;
            }
        }
        self.links.by_address.write().remove(&address);
    }

    /// Notes whether `address` has led to this process, and chooses its own address anew.
    fn note_outcome(&self, address: &str, leads_here: bool) {
        self.update(address, |link| (link.was_tried, link.leads_here) = (true, leads_here));
        let names: Vec<_> = self.listed.iter().filter(|it| self.links.leads_here(it)).collect();
        let home = self.home().filter(|home| names.contains(&home));
        let mut own = self.links.own_address.write();
        // A name that fails for a moment is still its own.
        let known = own.clone().filter(|own| names.is_empty() || names.contains(&own));
        let chosen = home.or(known).or_else(|| names.first().map(|name| (*name).clone()));
        if std::mem::replace(&mut *own, chosen) != *own {
            drop(own);
            self.links.greet_everyone();
        }
    }

    /// Greets `address` for as long as the same process answers. `Ok` if that is this one.
    async fn converse(
        self: &Arc<Self>,
        address: &str,
        greet_now: &Notify,
        patience: Duration,
    ) -> Result<(), String> {
        let channel = contact::dial(self.store.platform(), address)?;
        let greet = async |patience| {
            let was_heeded = self.cluster().is_some() && self.standing() == Standing::Sound;
            let answer = timeout(patience, contact::greet(self, address, channel.clone())).await;
            let answer = answer.map_err(|_| "it gave no answer in time")??;
            self.accept(address, &answer)?;
            if was_heeded && answer.greeting.hello.boot != self.boot {
                self.witness(&answer.greeting);
            }
            Ok::<_, String>(answer)
        };
        // From before the greeting, since the other judges itself only by a sound fellow's.
        let own = (self.cluster(), self.standing());
        let first = greet(patience).await?;
        let identity = |hello: &Hello| (hello.boot, hello.cluster, hello.standing);
        let theirs = identity(&first.greeting.hello);
        if first.greeting.hello.boot == self.boot {
            return Ok(());
        }
        self.note_outcome(address, false);
        let has_changed = || own != (self.cluster(), self.standing());
        let changed = || Err("it restarted, or the cluster changed".into());
        if has_changed() {
            greet_now.notify_one();
            return changed();
        }
        let contact = Contact::open(self, address, channel.clone(), first, own)?;
        let _end = contact.ended.clone().drop_guard();
        self.update(address, |link| link.contact = Ok(Arc::clone(&contact)));
        self.confirm_clock();
        let greeting = async {
            loop {
                self.update(address, |link| link.last_heard = Instant::now());
                // Spares a replica whose news changes all the time a storm of greetings.
                sleep(Duration::from_millis(10)).await;
                let _ = timeout(PERIOD, greet_now.notified()).await;
                let answer = greet(PATIENCE).await?;
                if identity(&answer.greeting.hello) != theirs || has_changed() {
                    return changed();
                }
                contact.set_answer(answer);
            }
        };
        tokio::select! {
            biased;
            () = contact.ended.cancelled() => {
                sleep(Duration::from_millis(10)).await;
                Err("its connection broke".into())
            }
            ended = greeting => ended,
            never = self.keep_repairing(&contact) => never,
        }
    }

    /// Fails if the answer is not from the replica that `address` should lead to.
    fn accept(&self, address: &str, Answer { greeting, .. }: &Answer) -> Result<(), String> {
        let hello = &greeting.hello;
        if hello.boot == self.boot {
            return Ok(());
        }
        if hello.id == self.id {
            if self.home().as_deref() == Some(address)
                && !matches!(hello.standing, Standing::Out(_))
            {
                self.go_out(Fault::Twin);
            }
            return Err("its disk and this replica's are copies of one".into());
        }
        let is_its_home =
            self.view().is_some_and(|view| view.address_of(hello.id) == Some(address));
        if let Some(other) = hello.address.as_deref().filter(|it| *it != address && !is_its_home) {
            return Err(format!("that name leads to the replica at {}", Quoted::new(other)));
        }
        self.objection_to(hello).map_or(Ok(()), Err)?;
        self.examine(greeting);
        Ok(())
    }

    fn update<T>(&self, address: &str, change: impl FnOnce(&mut Link) -> T) -> Option<T> {
        self.links.by_address.write().get_mut(address).map(change)
    }
}
