//! Preparing a create, an import or a merge. All that can refuse one happens here, so applying it
//! can fail only with the disk.
//!
//! An OR cannot be undone, so a source is first put in a file and verified. Naming that file in the
//! manifest commits it: after a crash the merge is whole, or never was.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bloomsmith_filter::{Filter, Format, Header, MergeReport, Origin, Resources, WhenTooFull};

use super::bits::BitWriter;
use super::disk_guard::DiskGuard;
use super::entry::FilterEntry;
use super::files::names;
use super::manifest_file::ManifestFile;
use super::prepared::{Prepared, PreparedParts, PreparedSet, SpooledFile};
use super::space::{DiskSpace, RESERVE_BYTES_PER_FILTER};
use super::spool::{Spool, read_bits_file, read_filter_file};
use crate::catalog::{PreparedId, Record, Uid};
use crate::error::Result;
use crate::platform::{Disk, File};

pub struct Preparer {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) resources: Resources,
    pub(super) manifest: Arc<ManifestFile>,
    pub(super) space: Arc<DiskSpace>,
    pub(super) guard: Arc<DiskGuard>,
    pub(super) bits: Arc<BitWriter>,
    pub(super) prepared: Arc<PreparedSet>,
}

/// The source of a merge, once it is on this server.
pub enum LocalSource {
    Filter(Arc<FilterEntry>),
    File(Spool),
}

impl LocalSource {
    /// Blocks.
    pub(crate) fn header(&self) -> Result<Header> {
        match self {
            Self::Filter(entry) => Ok(entry.filter.export(Format::Native)?.header().clone()),
            Self::File(spool) => spool.header(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct MergeOptions {
    /// Merge even if that ruins the target's rate.
    pub force: bool,
    pub dry_run: bool,
}

impl Preparer {
    /// Allocates an empty filter. Blocks.
    pub fn prepare_create(&self, Record { uid, spec, .. }: Record) -> Result<Prepared> {
        let entry = FilterEntry::new(uid, Filter::new_in(spec, &self.resources)?, None);
        // Its memory now counts in the reserve, and its file needs as much again.
        self.guard.ensure_space(entry.filter.size_bytes())?;
        self.space.note_new_filter();
        let parts = PreparedParts { entry: Some(entry), ..PreparedParts::default() };
        Ok(self.prepared.insert(uid, parts))
    }

    /// Verifies and loads the native files in `spool`, each for a create of the record that is
    /// returned. `check` can refuse one by its header. Blocks.
    pub fn prepare_imports(
        &self,
        mut spool: Spool,
        files: Vec<(Uid, Range<u64>)>,
        check: impl Fn(&Header) -> Result<()>,
    ) -> Result<Vec<Result<(Record, Prepared)>>> {
        let contents = spool.open()?;
        let mut loaded_count = 0;
        let load = |(uid, range)| {
            let file = spool.file_at(range);
            let mut reader = read_bits_file(&*contents, file)?;
            check(reader.header())?;
            let filter = reader.to_filter(&self.resources)?;
            // Its memory now counts in the reserve, and each new filter is about to.
            self.guard.ensure_space((loaded_count + 1) * RESERVE_BYTES_PER_FILTER)?;
            loaded_count += 1;
            Ok((FilterEntry::new(uid, filter, None), file))
        };
        let loaded: Vec<Result<_>> = files.into_iter().map(load).collect();
        spool.finish()?;

        let spool = Arc::new(spool);
        let keep = |(entry, file): (Arc<FilterEntry>, _)| {
            self.space.note_new_filter();
            let record = Record::new(entry.uid, *entry.filter.spec());
            let spooled = Some(SpooledFile { file, spool: Arc::clone(&spool) });
            let parts = PreparedParts { entry: Some(entry), spooled, reservation: None };
            (record, self.prepared.insert(record.uid, parts))
        };
        Ok(loaded.into_iter().map(|loaded| loaded.map(keep)).collect())
    }

    /// Verifies and judges a merge. There is nothing to apply after a dry run, or if the target has
    /// every bit, though perhaps from adds that are not yet on disk. No other merge into `target`
    /// may be prepared until this one is applied or dropped. Blocks.
    pub fn prepare_merge(
        &self,
        id: PreparedId,
        target: &FilterEntry,
        source: LocalSource,
        options: MergeOptions,
    ) -> Result<(MergeReport, Option<Prepared>)> {
        self.bits.finish_merges(target)?;
        let when_too_full = if options.force { WhenTooFull::Force } else { WhenTooFull::Refuse };
        let mut spool = match source {
            LocalSource::Filter(source) if options.dry_run => {
                let merge = target.filter.prepare_merge(&source.filter, when_too_full)?;
                return Ok((merge.report(), None));
            }
            LocalSource::Filter(source) => self.spool_source(&source, target)?,
            LocalSource::File(spool) => self.in_native_format(spool)?,
        };
        let file = spool.open()?;
        let mut reader = read_filter_file(&*file, Origin::Native)?;
        let merge = target.filter.prepare_file_merge(&mut reader, when_too_full)?;
        let report = merge.report();
        if options.dry_run || report.added_bits == 0 {
            return Ok((report, None));
        }
        let reservation = Some(merge.postpone());
        // Its new layers have raised the reserve.
        self.guard.ensure_space(0)?;
        spool.finish()?;
        let spooled = Some(SpooledFile { file: spool.as_bits_file(), spool: Arc::new(spool) });
        let parts = PreparedParts { entry: None, spooled, reservation };
        Ok((report, Some(self.prepared.insert(id, parts))))
    }

    /// Guava's file has no checksum, so it is not kept as it is. Blocks.
    pub fn in_native_format(&self, spool: Spool) -> Result<Spool> {
        if spool.origin() == Origin::Native {
            return Ok(spool);
        }
        let mut native = self.manifest.new_spool(Origin::Native)?;
        read_filter_file(&*spool.open()?, spool.origin())?.write_native(&mut native)?;
        Ok(native)
    }

    /// The memory of the filter that is prepared as `id`.
    pub(crate) fn prepared_bytes(&self, id: PreparedId) -> u64 {
        self.prepared.entry(id).map_or(0, |entry| entry.filter.size_bytes())
    }

    /// The file that is prepared as `id`, or the whole pack that has it. Blocks.
    pub(crate) fn open_prepared(&self, id: PreparedId) -> Result<Box<dyn File>> {
        let file = self.prepared.file(id).ok_or_else(|| io::Error::other("it is gone"))?;
        Ok(self.disk.open(&names::bits(file.id))?)
    }

    fn spool_source(&self, source: &FilterEntry, target: &FilterEntry) -> Result<Spool> {
        target.filter.check_compatible(source.filter.export(Format::Native)?.header())?;
        self.guard.ensure_space(source.filter.size_bytes())?;
        let mut spool = self.manifest.new_spool(Origin::Native)?;
        spool.write_filter(&source.filter)?;
        Ok(spool)
    }
}
