//! Preparing a create, an import or a merge. All that can refuse one happens here, so applying it
//! can fail only with the disk.
//!
//! An OR cannot be undone, so a source is first put in a file and verified. Naming that file in the
//! manifest commits it: after a crash the merge is whole, or never was.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bloomsmith_filter::{
    Export, Filter, Format, Header, MergePlan, MergeReport, MergeRules, Pairing, Part, Resources,
    Spec, WhenTooFull,
};
use serde::{Deserialize, Serialize};

use super::bits::BitWriter;
use super::disk_guard::DiskGuard;
use super::entry::FilterEntry;
use super::files::names;
use super::manifest_file::ManifestFile;
use super::prepared::{Prepared, PreparedParts, PreparedSet, SpooledFile};
use super::space::{DiskSpace, RESERVE_BYTES_PER_FILTER};
use super::spool::{Spool, read_bits_file};
use crate::catalog::{Name, PreparedId, Record, Uid, check_uid, is_default};
use crate::error::{Error, Result};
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
    Difference(Difference),
    /// A sparse file whose chains are named as the target's already.
    Planned(Spool),
}

/// The lines in which a filter elsewhere differs from the target.
pub struct Difference {
    /// A sparse file.
    pub file: Spool,
    pub pairing: Arc<Pairing>,
    pub source: Uid,
}

/// A source whose chains are named as those of the target that they go into.
pub enum PlannedSource {
    /// With its layers as they were when it was planned.
    Filter(Arc<FilterEntry>, Box<Export>),
    File(Spool),
}

impl PlannedSource {
    /// Blocks.
    pub(crate) fn header(&self) -> Result<Header> {
        match self {
            Self::Filter(_, export) => Ok(export.header().clone()),
            Self::File(spool) => spool.header(),
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct MergeOptions {
    /// Merge even if that ruins the target's rate.
    pub force: bool,
    pub dry_run: bool,
    /// The source may become a base.
    pub stack: bool,
    /// It is one of a follower's merges.
    pub follows: bool,
    /// Which part both sides must be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub part: Part,
    /// Set where parts are merged one by one, so that all go into the same filter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_uid: Option<Uid>,
    /// Likewise, so that all come from the same filter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_uid: Option<Uid>,
}

impl MergeOptions {
    pub(crate) fn when_too_full(self) -> WhenTooFull {
        if self.force {
            WhenTooFull::Force
        } else if self.follows && self.stack {
            WhenTooFull::AllowNoise
        } else {
            WhenTooFull::Refuse
        }
    }

    pub(crate) fn check_target(self, name: &Name, target: &FilterEntry) -> Result<()> {
        self.target_uid.map_or(Ok(()), |uid| target.check_uid(name, uid))?;
        target.check_part(name, self.part)
    }

    pub(crate) fn check_source(self, name: &Name, actual: Uid) -> Result<()> {
        Ok(check_uid(name, self.source_uid, actual)?)
    }

    /// A key's hash picks its part, so a part can take only keys that were hashed as its own are.
    pub(crate) fn check_hash(self, target: &Spec, source: &Spec) -> Result<()> {
        if self.part == Part::WHOLE || target.hasher() == source.hasher() {
            return Ok(());
        }
        let why = "sharded filters merge only if they have the same seed and key type, even with \
                   --stack, since the hash picks each key's shard";
        Err(Error::ShardedDifferently(why.into()))
    }

    pub(crate) fn rules(self, source: Option<Uid>, target: Uid) -> MergeRules {
        MergeRules {
            stack: self.stack,
            source_uid: source.map(|uid| uid.as_u128()),
            target_uid: Some(target.as_u128()),
        }
    }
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

    /// Decides which chain of `target` each of the source's goes into. Only the writer does, so
    /// that replicas need not have the same bits to get the same bases. Blocks.
    pub fn plan_merge(
        &self,
        target: &FilterEntry,
        source: LocalSource,
        options: MergeOptions,
    ) -> Result<PlannedSource> {
        self.bits.finish_merges(target)?;
        let rules = |source| options.rules(source, target.uid);
        match source {
            LocalSource::Filter(source) => {
                let rules = rules(Some(source.uid));
                let export = source.filter.export(Format::Native)?;
                if !target.filter.needs_plan(export.header(), rules) {
                    return Ok(PlannedSource::Filter(source, export.into()));
                }
                self.spool_plan(target.filter.plan_merge(&source.filter, rules)?)
            }
            LocalSource::File(spool) => {
                let rules = rules(None);
                let file = spool.open()?;
                let mut reader = read_bits_file(&*file, spool.as_bits_file())?;
                if !target.filter.needs_plan(reader.header(), rules) {
                    return Ok(PlannedSource::File(spool));
                }
                self.spool_plan(target.filter.plan_file_merge(&mut reader, rules)?)
            }
            LocalSource::Difference(Difference { file: spool, pairing, source }) => {
                let rules = rules(Some(source));
                let file = spool.open()?;
                let mut reader = read_bits_file(&*file, spool.as_bits_file())?;
                // The rest of the source is then in the very chain that it would go into.
                if !target.filter.needs_plan(reader.header(), rules) {
                    return Ok(PlannedSource::File(spool));
                }
                let plan = target.filter.plan_merge_of_difference(&mut reader, &pairing, rules)?;
                self.guard.ensure_space(spool.whole().end)?;
                let mut planned = self.manifest.new_spool()?;
                target.filter.write_lacking(plan, &mut planned)?;
                Ok(PlannedSource::File(planned))
            }
            LocalSource::Planned(spool) => Ok(PlannedSource::File(spool)),
        }
    }

    /// Verifies and judges a merge. There is nothing to apply after a dry run, or if the target has
    /// every bit, though perhaps from adds that are not yet on disk. No other merge into `target`
    /// may be prepared until this one is applied or dropped. Blocks.
    pub fn prepare_merge(
        &self,
        id: PreparedId,
        target: &FilterEntry,
        source: PlannedSource,
        options: MergeOptions,
    ) -> Result<(MergeReport, Option<Prepared>)> {
        self.bits.finish_merges(target)?;
        let when_too_full = options.when_too_full();
        let mut spool = match source {
            PlannedSource::Filter(source, _) if options.dry_run => {
                let merge = target.filter.prepare_merge(&source.filter, when_too_full)?;
                return Ok((merge.report(), None));
            }
            PlannedSource::Filter(_, export) => {
                let mut spool = self.new_spool_for(export.header())?;
                export.write_to(&mut spool)?;
                spool
            }
            PlannedSource::File(spool) => spool,
        };
        let file = spool.open()?;
        let mut reader = read_bits_file(&*file, spool.as_bits_file())?;
        let merge = target.filter.prepare_planned_merge(&mut reader, when_too_full)?;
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

    /// The memory of the filter that is prepared as `id`: in all, and of its bases.
    pub(crate) fn prepared_bytes(&self, id: PreparedId) -> (u64, u64) {
        let bytes = |filter: &Filter| (filter.size_bytes(), filter.growth().base_bytes());
        self.prepared.entry(id).map(|entry| bytes(&entry.filter)).unwrap_or_default()
    }

    /// The file that is prepared as `id`, or the whole pack that has it. Blocks.
    pub(crate) fn open_prepared(&self, id: PreparedId) -> Result<Box<dyn File>> {
        let file = self.prepared.file(id).ok_or_else(|| io::Error::other("it is gone"))?;
        Ok(self.disk.open(&names::bits(file.id))?)
    }

    /// For a native file with the layers of `header`. Blocks.
    pub(super) fn new_spool_for(&self, header: &Header) -> Result<Spool> {
        self.guard.ensure_space(header.memory_bytes().try_into().unwrap_or(u64::MAX))?;
        self.manifest.new_spool()
    }

    fn spool_plan(&self, plan: MergePlan<'_>) -> Result<PlannedSource> {
        let mut spool = self.new_spool_for(plan.header())?;
        plan.write_to(&mut spool)?;
        Ok(PlannedSource::File(spool))
    }
}
