//! Starting and stopping a replica, and what it does with a damaged disk.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bloomsmith_filter::Budget;

use super::Replica;
use super::links::Links;
use super::raft::{self, LogFile};
use super::view::{Capacity, is_majority};
use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::store::durable::ledger::Unreadable;
use crate::store::durable::names;
use crate::store::{Identity, OpenError, Store};

/// Opens the store of a replica. If the disk is damaged and was a cluster's, its files are set
/// aside, and the replica starts empty under a new id: the others have every key. Blocks.
pub(crate) fn open_store(platform: &Platform, budget: &Budget) -> anyhow::Result<Arc<Store>> {
    let open = || Store::open(platform.clone(), budget.clone()).map(Arc::new);
    let listing = platform.disk.list()?;
    let (damage, is_shared) = match open() {
        Err(OpenError::Damaged(damage)) => (damage, listing.iter().any(|name| name == names::RAFT)),
        Err(error) => return Err(error.into()),
        Ok(store) => match damage(&store)? {
            None => return Ok(store),
            Some(damage) => (damage, has_other_members(&store)),
        },
    };
    ensure!(
        is_shared,
        "{damage}, and no other replica has a copy; mend it without --replicas first"
    );

    let suffix = format!("{}{}", names::SET_ASIDE, (platform.new_id)().as_fields().0);
    tracing::error!(
        "{damage}; keeping the files as *{suffix}, and rebuilding from the other replicas"
    );
    // In this order, an interruption leaves a directory that is again damaged and a cluster's.
    let is_data =
        |name: &&String| names::parse_segment(name).is_some() || names::parse_bits(name).is_some();
    let data = platform.disk.list()?;
    let named = |name: &'static str| data.iter().filter(move |it| *it == name).collect::<Vec<_>>();
    for names in [named(names::CATALOG), data.iter().filter(is_data).collect(), named(names::RAFT)]
    {
        names.iter().try_for_each(|name| platform.disk.rename(name, &format!("{name}{suffix}")))?;
        platform.disk.sync()?;
    }
    Ok(open()?)
}

fn damage(store: &Arc<Store>) -> anyhow::Result<Option<String>> {
    if store.identity().is_some() {
        match LogFile::open(store) {
            Ok(Some(_)) => {}
            Ok(None) => return Ok(Some("the file `raft` is missing".into())),
            Err(damaged @ Unreadable::Damaged { .. }) => return Ok(Some(damaged.to_string())),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(store.all_entries().iter().find_map(|entry| entry.damage.clone()))
}

/// A founder is the only member until the others have copied its filters.
fn has_other_members(store: &Store) -> bool {
    match (store.identity(), raft::stored_view(store)) {
        (Some(identity), Some(view)) => view.members.keys().any(|&id| id != identity.replica),
        (identity, _) => identity.is_some_and(|identity| !identity.is_founder),
    }
}

/// Makes the store of a stopped replica the seed of a new cluster. Blocks.
pub(crate) fn leave(store: &Arc<Store>) -> anyhow::Result<()> {
    store.set_identity(None)?;
    take_identity(store, true).map(drop)
}

fn take_identity(store: &Arc<Store>, is_founder: bool) -> anyhow::Result<(Identity, LogFile)> {
    let log = LogFile::create(store)?;
    let identity = Identity { replica: random(store), cluster: None, is_founder };
    store.set_identity(Some(identity))?;
    Ok((identity, log))
}

fn random(store: &Store) -> u64 {
    let (high, low) = (store.platform().new_id)().as_u64_pair();
    high ^ low
}

impl Replica {
    pub(crate) async fn start(
        store: Arc<Store>,
        listed: BTreeSet<String>,
        own_capacity: Capacity,
    ) -> anyhow::Result<Arc<Self>> {
        let opened = Arc::clone(&store);
        let open = move || {
            let is_rebuilding =
                opened.platform().disk.list()?.iter().any(|it| it.contains(names::SET_ASIDE));
            let (identity, log) = match opened.identity() {
                None => take_identity(&opened, opened.catalog(|catalog| catalog.len()) > 0)?,
                Some(identity) => match LogFile::open(&opened)? {
                    Some(log) => (identity, log),
                    None => bail!("the file `raft` is missing"),
                },
            };
            log.save().context("cannot write the cluster's state")?;
            Ok((identity.replica, log, is_rebuilding))
        };
        let (id, log, is_rebuilding) = store.platform().workers.run(move || Ok(open())).await??;
        let links = Arc::new(Links::default());
        let raft::Started { raft, applied, election_hold, storage } =
            raft::start(id, &store, log, &links).await?;
        Ok(Arc::new(Self {
            id,
            boot: random(&store),
            listed,
            is_rebuilding,
            was_ready: false.into(),
            store,
            raft,
            applied,
            election_hold,
            links,
            raft_storage: storage,
            own_capacity,
            writer_seen: Default::default(),
            is_stopping: false.into(),
            took_local_add: false.into(),
            awaited: Default::default(),
            waiting_for: Default::default(),
        }))
    }

    /// What [`leave`] would keep and lose, unless there is no need for it.
    pub(crate) fn consequences_of_recovery(&self) -> Result<String> {
        let refusal = |why: &str| {
            Err(Error::ClusterState(format!("cannot recover from this replica: {why}")))
        };
        let Some(view) = self.view().filter(|view| view.members.contains_key(&self.id)) else {
            return refusal("it is not a member of a cluster, so it is no survivor");
        };
        let in_touch = |id| id == self.id || self.links.contact(id).is_some_and(|it| it.is_fellow);
        if is_majority(&view.members, in_touch) {
            return refusal("it reaches a majority, which rebuilds empty replicas by itself");
        }
        let others = view.members.iter().filter(|(id, _)| **id != self.id);
        let others: Vec<&str> = others.map(|(_, address)| address.as_str()).collect();
        let filters = match self.store.catalog(|catalog| catalog.len()) {
            1 => "1 filter".into(),
            count => format!("{count} filters"),
        };
        Ok(format!(
            "This replica leaves its cluster and founds a new one from its {filters}, once every \
             other listed replica runs on an empty data directory. Whatever was acknowledged only \
             by {} is lost: keys that it missed while it was down, cut off or slow will be \
             reported absent, and filters created, cleared, renamed or deleted meanwhile will be \
             as they were before. Other survivors must be emptied too, so back them up first with \
             --consistency local, and merge that in afterwards.",
            others.join(", "),
        ))
    }

    /// Keeps in touch, repairs and follows the membership, until it is dropped.
    pub(crate) async fn keep_up(self: Arc<Self>) {
        tokio::join!(
            Arc::clone(&self).keep_links(),
            self.pace_elections(),
            Arc::clone(&self).keep_membership()
        );
    }

    pub(crate) async fn stop(&self) {
        // It waits for a write that a failing disk may never take.
        let _ = tokio::time::timeout(Duration::from_secs(2), self.raft.shutdown()).await;
        self.raft_storage.abort();
    }
}
