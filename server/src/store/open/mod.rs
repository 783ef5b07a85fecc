//! Reading a data directory at a start. Nothing here writes, so a refused start changes nothing.

mod error;
mod rebuild;

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use bloomsmith_filter::Resources;

pub use error::OpenError;
pub(super) use rebuild::LogEnd;

use super::entry::FilterEntry;
use super::files::{ledger, names};
use super::manifest::Manifest;
use crate::catalog::Uid;
use crate::platform::Disk;

pub(super) struct Loaded {
    pub(super) manifest: Manifest,
    pub(super) entries: HashMap<Uid, Arc<FilterEntry>>,
    pub(super) last_segment: u64,
    pub(super) log_bytes: u64,
    /// The files that nothing needs.
    pub(super) leftovers: Vec<String>,
}

/// Blocks.
pub(super) fn load(disk: &dyn Disk, resources: &Resources) -> Result<(Loaded, LogEnd), OpenError> {
    let listing = disk.list()?;
    let mut manifest = read_manifest(disk, &listing)?;
    let segments = find_segments(&manifest, &listing);
    let (entries, log_end) = rebuild::run(disk, &mut manifest, segments.clone(), resources)?;

    let damaged = entries.values().filter(|entry| entry.damage().is_some());
    manifest.damaged = damaged.map(|entry| entry.uid).collect();
    manifest.damaged_files.retain(|name| listing.contains(name));
    let leftovers = find_leftovers(&manifest, listing, *segments.start());
    let last_segment = *segments.end();
    Ok((Loaded { manifest, entries, last_segment, log_bytes: log_end.bytes, leftovers }, log_end))
}

fn read_manifest(disk: &dyn Disk, listing: &[String]) -> Result<Manifest, OpenError> {
    let has_keys = listing.iter().any(|name| names::is_segment_or_bits(name));
    let damaged =
        |how| OpenError::Damaged(format!("{} {how}", disk.path(names::CATALOG).display()));
    match ledger::read::<Manifest>(disk, names::CATALOG)? {
        Some(manifest) if manifest.is_consistent() => Ok(manifest),
        Some(_) => Err(damaged("contradicts itself")),
        None if has_keys => Err(damaged("is missing")),
        None => Ok(Manifest::default()),
    }
}

/// Those that the manifest names, and any that were begun just before a crash. A file that does
/// not follow on, such as someone's 202701011200.log, is not ours.
fn find_segments(manifest: &Manifest, listing: &[String]) -> RangeInclusive<u64> {
    let (first, mut last) = manifest.segments.clone().map_or((1, 0), RangeInclusive::into_inner);
    let present: BTreeSet<u64> =
        listing.iter().filter_map(|name| names::parse_segment(name)).collect();
    while let Some(next) = last.checked_add(1).filter(|next| present.contains(next)) {
        last = next;
    }
    first..=last
}

fn find_leftovers(
    manifest: &Manifest,
    mut listing: Vec<String>,
    first_segment: u64,
) -> Vec<String> {
    let needed = manifest.file_ids();
    listing.retain(|name| {
        names::parse_bits(name).is_some_and(|id| !needed.contains(&id))
            || names::parse_segment(name).is_some_and(|number| number < first_segment)
    });
    listing
}
