//! What a replica finds on its disk at a start, and what it does if that is damaged.

use std::sync::Arc;

use bloomsmith_filter::Budget;

use super::control::recovery::Restart;
use super::raft::{RaftLogFile, stored_view};
use crate::error::Result;
use crate::platform::Platform;
use crate::store::files::ledger::Unreadable;
use crate::store::files::names;
use crate::store::{Identity, OpenError, Store};

/// Opens the store of a replica. If it is not known which filters exist, and the disk was a cluster's,
/// its files are set aside and the replica starts empty: the others have every key. Blocks.
pub(crate) fn open_store(platform: &Platform, budget: &Budget) -> anyhow::Result<Arc<Store>> {
    let open = || Store::open(platform.clone(), budget.clone()).map(Arc::new);
    let was_replica = was_replica(platform)?;
    let damage = match open() {
        Err(OpenError::Damaged(damage)) if was_replica => damage,
        opened => return Ok(opened?),
    };

    let (number, ..) = (platform.new_id)().as_fields();
    let suffix = format!("{}{number}", names::SET_ASIDE);
    tracing::error!(
        "{damage}; keeping the files as *{suffix}, and rebuilding from the other replicas"
    );
    let listing = platform.disk.list()?;
    // In this order, an interruption leaves a directory that is again damaged and a cluster's.
    let groups: [fn(&str) -> bool; 3] =
        [|name| name == names::CATALOG, names::is_segment_or_bits, |name| name == names::RAFT];
    for is_in_group in groups {
        for name in listing.iter().filter(|name| is_in_group(name)) {
            platform.disk.rename(name, &format!("{name}{suffix}"))?;
        }
        platform.disk.sync()?;
    }
    Ok(open()?)
}

/// Whether a replica has run on this disk. Blocks.
pub(crate) fn was_replica(platform: &Platform) -> std::io::Result<bool> {
    Ok(platform.disk.list()?.iter().any(|name| name == names::RAFT))
}

/// Blocks.
pub(super) fn has_files_set_aside(store: &Store) -> std::io::Result<bool> {
    Ok(store.platform.disk.list()?.iter().any(|name| name.contains(names::SET_ASIDE)))
}

/// The identity and the log to start with. Blocks.
pub(super) fn open_identity(
    store: &Store,
    restart: &Restart,
) -> anyhow::Result<(Identity, RaftLogFile)> {
    let identity = match (restart, store.manifest.identity()) {
        (Restart::AsFounder { .. }, _) => take_new_identity(store, true)?,
        (Restart::AsJoiner, _) => {
            tracing::warn!("this replica joins its cluster again, under a new id");
            take_new_identity(store, false)?
        }
        // A single server's filters become those of the cluster.
        (Restart::Unchanged, None) => take_new_identity(store, !store.manifest.is_empty())?,
        (Restart::Unchanged, Some(identity)) if identity.cluster.is_none() => identity,
        (Restart::Unchanged, Some(identity)) => {
            let damage = match RaftLogFile::open(store) {
                Ok(Some(log)) => {
                    log.save(store)?;
                    return Ok((identity, log));
                }
                Ok(None) => "the file `raft` is missing".into(),
                Err(damaged @ Unreadable::Damaged { .. }) => damaged.to_string(),
                Err(error) => return Err(error.into()),
            };
            // Under its old id it could vote twice in one term.
            tracing::error!("{damage}; this replica keeps its filters, and takes a new id");
            take_new_identity(store, !has_other_members(store, identity))?
        }
    };
    // Raft has no state before there is a cluster, so any file is from an earlier identity.
    Ok((identity, RaftLogFile::create(store)?))
}

/// The filters stay, with a note of the last cluster that really formed and had them.
fn take_new_identity(store: &Store, is_founder: bool) -> Result<Identity> {
    let has_a_past = is_founder || !store.manifest.is_empty();
    let (former_cluster, former_version) = match store.manifest.identity() {
        Some(old) if has_a_past && stored_view(store).is_some() => {
            (old.cluster, Some(store.manifest.version()))
        }
        Some(old) if has_a_past => (old.former_cluster.or(old.cluster), old.former_version),
        _ => (None, None),
    };
    let replica = store.platform.new_number();
    let identity = Identity { replica, cluster: None, is_founder, former_cluster, former_version };
    store.manifest.start_over(identity)?;
    Ok(identity)
}

/// A founder is the only member until the others have copied its filters.
fn has_other_members(store: &Store, identity: Identity) -> bool {
    match stored_view(store) {
        Some(view) => view.members.keys().any(|&id| id != identity.replica),
        None => !identity.is_founder,
    }
}
