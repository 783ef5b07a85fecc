//! Greeting every known address, to find who is there and to notice when they go.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::contact::{self, Contact};
use super::{Hello, Link};
use crate::replication::Replica;

/// Calls wait for a majority, never for one replica, so nothing depends on noticing quickly.
const PERIOD: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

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
                if !links.contains_key(&address)
                    && self.links.own_address().as_ref() != Some(&address)
                {
                    let greet_now = Arc::new(Notify::new());
                    tasks.spawn(
                        Arc::clone(&self).keep_link(address.clone(), Arc::clone(&greet_now)),
                    );
                    let contact = Err("it has not answered yet".into());
                    links.insert(address, Link { contact, last_heard: Instant::now(), greet_now });
                }
            }
            while tasks.try_join_next().is_some() {}
            let _ = timeout(PERIOD, self.links.has_new_address.notified()).await;
        }
    }

    fn known_addresses(&self) -> BTreeSet<String> {
        let view = self.view();
        let others = view.iter().flat_map(|view| view.everyone()).filter(|(id, _)| *id != self.id);
        others.map(|(_, address)| address.into()).chain(self.listed.iter().cloned()).collect()
    }

    async fn keep_link(self: Arc<Self>, address: String, greet_now: Arc<Notify>) {
        loop {
            let why = match self.converse(&address, &greet_now).await {
                Ok(()) => {
                    // Its own, or else one more name for it.
                    if self.listed.contains(&address) {
                        self.links.own_address.write().get_or_insert_with(|| address.clone());
                        self.links.greet_everyone();
                    }
                    break;
                }
                Err(why) => why,
            };
            let (lost, silence) = self
                .update(&address, |link| {
                    (
                        std::mem::replace(&mut link.contact, Err(why.clone())),
                        link.last_heard.elapsed(),
                    )
                })
                .unwrap_or((Err(String::new()), Duration::MAX));
            if lost.is_ok() {
                tracing::info!(address, "lost touch with a replica: {why}");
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

    /// Greets `address` for as long as the same process answers. `Ok` if that is this one.
    async fn converse(self: &Arc<Self>, address: &str, greet_now: &Notify) -> Result<(), String> {
        let channel = contact::dial(self.store.platform(), address)?;
        let greet = async || {
            let answer = timeout(PATIENCE, contact::greet(self, channel.clone())).await;
            answer.unwrap_or_else(|_| Err(format!("it gave no answer in {PATIENCE:?}")))
        };
        let first: Hello = greet().await?;
        if first.id == self.id {
            return Ok(());
        }
        let cluster = self.cluster();
        let contact = Contact::open(self, address, channel.clone(), first.clone())?;
        let _end = contact.ended.clone().drop_guard();
        self.update(address, |link| link.contact = Ok(Arc::clone(&contact)));
        let greeting = async {
            loop {
                self.update(address, |link| link.last_heard = Instant::now());
                // Spares a replica whose news changes all the time a storm of greetings.
                sleep(Duration::from_millis(10)).await;
                let _ = timeout(PERIOD, greet_now.notified()).await;
                let hello = greet().await?;
                if (hello.boot, hello.cluster, self.cluster())
                    != (first.boot, first.cluster, cluster)
                {
                    return Err("it restarted, or the cluster changed".into());
                }
                contact.set_hello(hello);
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

    fn update<T>(&self, address: &str, change: impl FnOnce(&mut Link) -> T) -> Option<T> {
        self.links.by_address.write().get_mut(address).map(change)
    }
}
