//! Opening a data directory.

mod rebuild;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bloomsmith_filter::{Budget, Resources};

use super::Store;
use super::durable::ledger::{self, Ledger, Unreadable};
use super::durable::log::KeyLog;
use super::durable::{frames, names};
use super::manifest::Manifest;
use crate::error::Error;
use crate::platform::{Disk, Platform};
use rebuild::{LogEnd, Rebuilt};

/// Why no filter can be served.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "{0}, so it is not known which filters exist; move the data directory aside, start the \
         server and restore a backup"
    )]
    Damaged(String),
    #[error("{0}")]
    UnknownVersion(String),
    #[error("the stored filters do not fit: {0}; raise --max-memory")]
    NoRoom(bloomsmith_filter::Error),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Unreadable> for OpenError {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Damaged { .. } => Self::Damaged(error.to_string()),
            Unreadable::UnknownVersion { .. } | Unreadable::UnknownContent { .. } => {
                Self::UnknownVersion(error.to_string())
            }
            Unreadable::Io(error) => Self::Io(error),
        }
    }
}

impl Store {
    /// Blocks. On a disk that cannot be written it opens all the same, and refuses writes.
    pub fn open(platform: Platform, budget: Budget) -> Result<Self, OpenError> {
        let disk = Arc::clone(&platform.disk);
        let resources = Resources { budget, clock: Some(Arc::clone(&platform.clock) as _) };
        let mut listing = disk.list()?;
        let mut manifest = read_manifest(&*disk, &listing)?;

        let (first, last) = manifest.segments.clone().map_or((1, 0), |known| known.into_inner());
        // A file that does not follow on, such as someone's 202701011200.log, is not ours.
        let numbers: BTreeSet<_> =
            listing.iter().filter_map(|it| names::parse_segment(it)).collect();
        let last = (last..u64::MAX).find(|it| !numbers.contains(&(it + 1))).unwrap_or(last);
        let Rebuilt { entries, log } =
            rebuild::run(&*disk, &mut manifest, first..=last, &resources)?;

        manifest.damaged =
            entries.values().filter(|it| it.damage().is_some()).map(|it| it.uid).collect();
        manifest.damaged_files.retain(|name| listing.contains(name));
        let files = manifest.stored.values().flat_map(|stored| &stored.files);
        let files = files.chain(manifest.staged.values());
        let needed: BTreeSet<_> = files.map(|file| file.id).collect();
        listing.retain(|name| {
            names::parse_bits(name).is_some_and(|id| !needed.contains(&id))
                || names::parse_segment(name).is_some_and(|number| number < first)
        });
        let store = Self {
            manifest: Ledger::new(disk, names::CATALOG, manifest),
            entries: entries.into(),
            log: KeyLog::new(log.bytes),
            segment: last.into(),
            trash: listing.into(),
            query_workers: super::work::workers(&resources.budget),
            add_workers: super::work::workers(&resources.budget),
            space: Arc::new(super::space::Space::new(resources.budget.clone())),
            making_room: Default::default(),
            saving_clock: Default::default(),
            unlogged: Default::default(),
            unlogged_saved: Default::default(),
            shortest_window: Default::default(),
            prepared: Default::default(),
            writing: Default::default(),
            changing: Default::default(),
            platform,
            resources,
        };
        match store.resume(log) {
            Ok(()) => {}
            Err(Error::Storage(cause)) => drop(store.log.fail(&cause)),
            Err(error) => drop(store.log.fail(&error)),
        }
        let is_replica = store.identity().is_some_and(|it| it.cluster.is_some());
        for (name, entry) in store.list("", "", usize::MAX) {
            match entry.intact(&name) {
                // A filter without keys has no file. If it does not fit, its first add says so.
                Ok(entry) => drop(entry.filter.allocate()),
                Err(Error::DataLoss { name, cause }) if is_replica => {
                    tracing::error!(
                        "the filter {name} is damaged, and waits to be refilled by other replicas: {cause}"
                    );
                }
                Err(error) => tracing::error!("{error}"),
            }
        }
        store.measure_space();
        store.find_shortest_window();
        Ok(store)
    }

    /// The writes of a start, each safe to lose or to repeat.
    fn resume(&self, log: LogEnd) -> crate::error::Result<()> {
        let disk = &*self.platform.disk;
        self.manifest.save()?;
        self.empty_trash();
        if log.is_damaged {
            return self.checkpoint();
        }
        for (number, last_frame) in log.last_segments {
            frames::make_durable(&*disk.open(&names::segment(number))?, last_frame)?;
        }
        self.rotate(&mut self.segment.lock(), log.lengths)?;
        Ok(self.log.seal()?)
    }
}

fn read_manifest(disk: &dyn Disk, listing: &[String]) -> Result<Manifest, OpenError> {
    let is_data =
        |name: &String| names::parse_segment(name).is_some() || names::parse_bits(name).is_some();
    let damaged =
        |how| OpenError::Damaged(format!("{} {how}", disk.path(names::CATALOG).display()));
    match ledger::read::<Manifest>(disk, names::CATALOG)? {
        Some(manifest) if manifest.is_consistent() => Ok(manifest),
        Some(_) => Err(damaged("contradicts itself")),
        None if listing.iter().any(is_data) => Err(damaged("is missing")),
        None => Ok(Manifest::default()),
    }
}
