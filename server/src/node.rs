//! What a call can ask of this server, whether it is alone or a replica.

use std::sync::Arc;

use bloomsmith_filter::{Filter, Header, MergeReport};
use tokio::task::JoinHandle;

use crate::error::{Error, Result};
use crate::replication::{Health, Replica, Report, State, Turn};
use crate::store::{
    Command, Entry, Keys, MergeOptions, Name, Record, Source, Spool, Store, Ticket, Uid,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Consistency {
    Majority,
    Local,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) store: Arc<Store>,
    /// None for a single server.
    pub(crate) replica: Option<Arc<Replica>>,
}

/// An answer that is on its way, and needs no polling to get there.
pub(crate) enum Pending<T> {
    Ready(T),
    Logged(T, Ticket),
    Running(JoinHandle<Result<T>>),
}

impl<T: Send + 'static> Pending<T> {
    /// A task of its own, so that a caller that goes away cannot stop it halfway.
    fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self::Running(tokio::spawn(work))
    }

    pub(crate) async fn answer(self) -> Result<T> {
        match self {
            Self::Ready(answer) => Ok(answer),
            Self::Logged(answer, ticket) => ticket.durable().await.map(|()| answer),
            Self::Running(task) => task.await.unwrap_or(Err(Error::ShuttingDown)),
        }
    }
}

impl Node {
    pub(crate) fn health(&self) -> Health {
        self.replica
            .as_ref()
            .map_or(Health { local: true, majority: true }, |replica| replica.health())
    }

    pub(crate) async fn reports(&self) -> Vec<Report> {
        if let Some(replica) = &self.replica {
            return replica.reports().await;
        }
        let problem = self.store.check_writable().err().map(|error| error.to_string());
        let state = if problem.is_some() { State::Degraded } else { State::Ready };
        let (address, id, lag) = Default::default();
        vec![Report { address, id, state, is_me: true, is_leader: true, lag, problem }]
    }

    pub(crate) fn new_uid(&self) -> Uid {
        (self.store.platform().new_id)()
    }

    pub(crate) async fn get(&self, name: &Name, consistency: Consistency) -> Result<Arc<Entry>> {
        match self.majority(consistency) {
            Some(replica) => replica.get(name).await,
            None => self.get_locally(name),
        }
    }

    /// Like [`get`](Self::get), with every acknowledged key in this server's own bits.
    pub(crate) async fn get_whole(
        &self,
        name: &Name,
        consistency: Consistency,
    ) -> Result<Arc<Entry>> {
        match self.majority(consistency) {
            Some(replica) => replica.get_whole(name).await,
            None => self.get_locally(name),
        }
    }

    /// Returns once the store's catalog is as new as `consistency` asks.
    pub(crate) async fn catch_up(&self, consistency: Consistency) -> Result<()> {
        match self.majority(consistency) {
            Some(replica) => replica.barrier().await,
            None => self.check_member(),
        }
    }

    /// A stream checks this before its headers go out, since gRPC tries no other replica after that.
    pub(crate) fn check_member(&self) -> Result<()> {
        self.replica.as_ref().map_or(Ok(()), |replica| replica.check_member())
    }

    /// Returns the filter that `command` leaves or deletes.
    pub(crate) async fn execute(&self, command: Command) -> Result<Arc<Entry>> {
        let Some(replica) = &self.replica else {
            return self.store.blocking(|store| store.execute(command)).await;
        };
        if let Command::Create { name, record, .. } = &command {
            // Once it is ordered, every replica must take it.
            replica.barrier().await?;
            if self.store.catalog(|catalog| catalog.check_free(name)).is_ok() {
                Filter::unallocated(record.spec, self.store.resources())?.check_fits()?;
            }
        }
        replica.execute(command).await
    }

    /// `finish` makes the answer from the filter and each key's "new".
    pub(crate) async fn add<T: Send + 'static>(
        &self,
        name: Name,
        keys: impl Keys,
        consistency: Consistency,
        order: &mut Turn,
        finish: impl FnOnce(&Name, &Entry, Vec<bool>) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let Some(replica) = self.replica.clone() else {
            let entry = self.store.get(&name)?;
            let (added, ticket) =
                self.store.add_batch(&entry, keys.count(), move |spec| keys.hash(spec)).await?;
            return Ok(Pending::Logged(finish(&name, &entry, added.new), ticket));
        };
        let (admitted, turn) = (replica.admit(keys.count()).await, order.next());
        Ok(Pending::spawn(async move {
            let (_admitted, keys) = (admitted, Arc::new(keys));
            let (entry, new) = match consistency {
                Consistency::Majority => replica.add(&name, keys, turn).await?,
                Consistency::Local => replica.add_locally(&name, keys, turn).await?,
            };
            Ok(finish(&name, &entry, new))
        }))
    }

    /// `finish` makes the answer from each key's "maybe".
    pub(crate) async fn contains<T: Send + 'static>(
        &self,
        name: Name,
        keys: impl Keys,
        consistency: Consistency,
        finish: impl FnOnce(Vec<bool>) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let Some(replica) = self.majority(consistency).cloned() else {
            let (entry, count) = (self.get_locally(&name)?, keys.count());
            let query =
                move |_: &_| Ok(entry.filter.contains_hashes(&keys.hash(entry.filter.spec())?));
            return Ok(Pending::Ready(finish(self.store.work_on(count, query).await?)));
        };
        let admitted = replica.admit(keys.count()).await;
        Ok(Pending::spawn(async move {
            let _admitted = admitted;
            replica.contains(&name, Arc::new(keys)).await.map(finish)
        }))
    }

    pub(crate) async fn merge(
        &self,
        name: &Name,
        source: Source,
        options: MergeOptions,
    ) -> Result<(Arc<Entry>, MergeReport)> {
        let target = self.get_whole(name, Consistency::Majority).await?;
        let entry = Arc::clone(&target);
        let report = match self.replica.clone() {
            None => self.store.blocking(move |store| store.merge(&entry, source, options)).await,
            Some(replica) => {
                Pending::spawn(async move { replica.merge(entry, source, options).await })
                    .answer()
                    .await
            }
        };
        target.rate_if_over_capacity(name);
        Ok((target, report?))
    }

    pub(crate) async fn import(
        &self,
        name: Name,
        file: Spool,
        header: &Header,
    ) -> Result<Arc<Entry>> {
        let Some(replica) = self.replica.clone() else {
            return self.store.blocking(move |store| store.import(name, file)).await;
        };
        let record = Record { uid: self.new_uid(), spec: *header.spec() };
        Pending::spawn(async move { replica.import(name, file, record).await }).answer().await
    }

    fn get_locally(&self, name: &Name) -> Result<Arc<Entry>> {
        self.replica
            .as_ref()
            .map_or_else(|| self.store.get(name), |replica| replica.get_locally(name))
    }

    /// The replica, if this call needs others.
    fn majority(&self, consistency: Consistency) -> Option<&Arc<Replica>> {
        self.replica.as_ref().filter(|_| consistency == Consistency::Majority)
    }
}
