//! Rebuilding each filter from its files and the log, or finding that it may have lost keys.
//!
//! A bad frame at the very end of the log is a write that a crash tore. It was never synced, so no
//! key of it was acknowledged. Any other bad frame had been synced, and is damage.

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bloomsmith_filter::{Error as FilterError, Filter, Resources};

use super::error::OpenError;
use crate::catalog::Uid;
use crate::platform::{Disk, File};
use crate::store::bits;
use crate::store::entry::FilterEntry;
use crate::store::files::frames::{self, Found};
use crate::store::files::key_log::SegmentLengths;
use crate::store::files::ledger::Unreadable;
use crate::store::files::log_record::LogRecord;
use crate::store::files::names;
use crate::store::manifest::Manifest;

type Entries = HashMap<Uid, Arc<FilterEntry>>;

/// How the last run left the log.
#[derive(Default)]
pub(in crate::store) struct LogEnd {
    pub(in crate::store) bytes: u64,
    /// The last segment with a sound frame and those after it, with that frame's offset and size.
    last_segments: Vec<(u64, Option<(u64, usize)>)>,
    /// Where each segment's last sound frame ends.
    pub(in crate::store) lengths: SegmentLengths,
    pub(in crate::store) is_damaged: bool,
}

impl LogEnd {
    /// Cuts off a torn end, and syncs the last frame, whose keys now count as stored. Blocks.
    pub(in crate::store) fn make_durable(&self, disk: &dyn Disk) -> io::Result<()> {
        for &(number, last_frame) in &self.last_segments {
            frames::make_durable(&*disk.open(&names::segment(number))?, last_frame)?;
        }
        Ok(())
    }
}

/// The filters that a fault may have cost keys.
enum Affected {
    Only(Vec<Uid>),
    All,
}

/// Damage if another frame follows it, and otherwise a torn end.
struct BadFrame {
    file: String,
    offset: u64,
    affected: Affected,
}

struct Rebuilder<'a> {
    disk: &'a dyn Disk,
    manifest: &'a mut Manifest,
    /// Those not known to be damaged.
    intact: Entries,
    log_end: LogEnd,
    /// The first since the last frame with a sound header.
    bad_frame: Option<BadFrame>,
}

/// Notes any damage in `manifest`. A damaged filter's entry is empty.
pub(super) fn run(
    disk: &dyn Disk,
    manifest: &mut Manifest,
    segments: RangeInclusive<u64>,
    resources: &Resources,
) -> Result<(Entries, LogEnd), OpenError> {
    let intact = empty_entries(manifest, resources, |damage| damage.is_none())?;
    let mut rebuilder =
        Rebuilder { disk, manifest, intact, log_end: LogEnd::default(), bad_frame: None };
    rebuilder.load_files()?;
    rebuilder.replay_log(segments)?;
    let Rebuilder { intact: mut entries, log_end, .. } = rebuilder;
    entries.extend(empty_entries(manifest, resources, |damage| damage.is_some())?);
    Ok((entries, log_end))
}

fn empty_entries(
    manifest: &Manifest,
    resources: &Resources,
    is_wanted: fn(Option<&str>) -> bool,
) -> Result<Entries, OpenError> {
    let mut entries = HashMap::new();
    for (name, record) in manifest.catalog.iter() {
        let damage = manifest
            .stored
            .get(&record.uid)
            .and_then(|stored| stored.damage.as_deref().map(String::from));
        if is_wanted(damage.as_deref()) {
            let filter = Filter::unallocated(record.spec, resources).map_err(|error| {
                OpenError::Damaged(format!("in the spec of {}, {error}", name.quoted()))
            })?;
            entries.insert(record.uid, FilterEntry::new(record.uid, filter, damage));
        }
    }
    Ok(entries)
}

impl Rebuilder<'_> {
    fn load_files(&mut self) -> Result<(), OpenError> {
        let mut files = Vec::new();
        for (uid, stored) in &self.manifest.stored {
            files.extend(stored.files.iter().map(|file| (*uid, *file)));
        }
        for (uid, file) in files {
            let Some(entry) = self.intact.get(&uid) else { continue };
            if let Err(error) = bits::load_file(self.disk, file, entry) {
                self.on_error(error, &names::bits(file.id), Affected::Only(vec![uid]))?;
            }
        }
        Ok(())
    }

    fn replay_log(&mut self, segments: RangeInclusive<u64>) -> Result<(), OpenError> {
        for number in segments {
            let name = names::segment(number);
            match self.disk.open(&name) {
                Ok(file) => self.replay_segment(&*file, number, &name)?,
                // Every filter is then damaged, so the rest of the log can tell no more.
                Err(error) => return self.on_error(error.into(), &name, Affected::All),
            }
        }
        Ok(())
    }

    fn replay_segment(
        &mut self,
        file: &dyn File,
        number: u64,
        name: &str,
    ) -> Result<(), OpenError> {
        if let Some(found) = frames::other_version(file, number)? {
            return Err(Unreadable::UnknownVersion { path: self.disk.path(name), found }.into());
        }
        let length = file.length()?;
        let synced_length = self.manifest.lengths.get(&number).copied().unwrap_or(0);
        if length < synced_length {
            let fault = format!("it is cut short, to {length} of {synced_length} bytes");
            self.mark_damaged(name, &fault, Affected::All);
        }
        self.log_end.bytes += length;
        self.log_end.last_segments.push((number, None));
        frames::scan(file, number, |offset, found| self.on_frame(number, name, offset, found))?;
        if self.bad_frame.as_ref().is_some_and(|bad| bad.file == name && bad.offset < synced_length)
        {
            self.take_bad_frame_as_damage();
        }
        Ok(())
    }

    fn on_frame(
        &mut self,
        number: u64,
        name: &str,
        offset: u64,
        found: Found<'_>,
    ) -> Result<(), OpenError> {
        if !matches!(found, Found::BadHeader) {
            self.take_bad_frame_as_damage();
        }
        let records = match found {
            Found::Sound(payload) => {
                self.log_end.last_segments = vec![(number, Some((offset, payload.len())))];
                self.log_end.lengths.insert(number, offset + frames::padded(payload.len()) as u64);
                return self.replay_frame(payload, name);
            }
            Found::BadPayload(payload) => LogRecord::all(payload),
            Found::BadHeader => None,
        };
        let affected = match records {
            Some(records) => Affected::Only(records.iter().map(|record| record.uid).collect()),
            None => Affected::All,
        };
        match &mut self.bad_frame {
            Some(first) => first.affected = affected,
            None => self.bad_frame = Some(BadFrame { file: name.into(), offset, affected }),
        }
        Ok(())
    }

    fn take_bad_frame_as_damage(&mut self) {
        if let Some(BadFrame { file, offset, affected }) = self.bad_frame.take() {
            self.mark_damaged(&file, &format!("the write at byte {offset} has changed"), affected);
        }
    }

    fn replay_frame(&mut self, payload: &[u8], file: &str) -> Result<(), OpenError> {
        let Some(records) = LogRecord::all(payload) else {
            self.mark_damaged(file, "a record is malformed", Affected::All);
            return Ok(());
        };
        for record in records {
            if let Some(kind) = record.unknown_kind() {
                let what = format!("a record of kind {kind}");
                return Err(Unreadable::UnknownContent { path: self.disk.path(file), what }.into());
            }
            // Any other uid is damaged or deleted.
            if let Some(entry) = self.intact.get(&record.uid)
                && let Err(error) = bits::replay(&record, entry)
            {
                self.on_error(error, file, Affected::Only(vec![record.uid]))?;
            }
        }
        Ok(())
    }

    /// A fault of the file is damage. A fault of the machine may pass, so it refuses the start.
    fn on_error(
        &mut self,
        error: FilterError,
        file: &str,
        affected: Affected,
    ) -> Result<(), OpenError> {
        let fault = match error {
            FilterError::OverBudget { .. } | FilterError::OutOfMemory { .. } => {
                return Err(OpenError::OverBudget(error));
            }
            FilterError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                "the file is missing".into()
            }
            FilterError::Io(error) => return Err(error.into()),
            error => error.to_string(),
        };
        self.mark_damaged(file, &fault, affected);
        Ok(())
    }

    fn mark_damaged(&mut self, file: &str, fault: &str, affected: Affected) {
        self.manifest.damaged_files.insert(file.into());
        self.log_end.is_damaged |= names::parse_segment(file).is_some();
        let uids = match affected {
            Affected::Only(uids) => uids,
            Affected::All => self.intact.keys().copied().collect(),
        };
        for uid in uids {
            let was_intact = self.intact.remove(&uid).is_some();
            if was_intact && let Some(stored) = self.manifest.stored.get_mut(&uid) {
                stored.damage = Some(format!("{}: {fault}", self.disk.path(file).display()).into());
            }
        }
    }
}
