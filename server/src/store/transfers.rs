//! Imports and merges. An OR cannot be undone, so the source is first put in a file and verified.
//! Naming that file in the manifest commits it: after a crash the merge is whole, or never was.

use std::io::Write;
use std::sync::Arc;

use bloomsmith_filter::{
    Budget, FileReader, Filter, Format, Header, MergeReport, Origin, WhenTooFull,
};
use uuid::Uuid;

use super::durable::names;
use super::manifest::{BitsFile, Event};
use super::{Command, Entry, Name, Record, Store};
use crate::error::Result;
use crate::platform::{Cursor, Disk, File};

/// A filter's file that the manifest does not name yet. Removed when dropped.
pub struct Spool {
    disk: Arc<dyn Disk>,
    id: Uuid,
    /// Closed once it is synced, since a checkpoint makes thousands.
    file: Option<Box<dyn File>>,
    origin: Origin,
    bytes: u64,
    is_kept: bool,
}

/// Where a merge takes its bits from.
pub enum Source {
    Local(Arc<Entry>),
    File(Spool),
}

#[derive(Clone, Copy)]
pub struct MergeOptions {
    pub when_too_full: WhenTooFull,
    pub dry_run: bool,
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let file = self.file.as_deref().ok_or(std::io::ErrorKind::InvalidInput)?;
        Cursor::new(file, self.bytes).write(bytes).inspect(|&size| self.bytes += size as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Spool {
    /// Syncs the contents and closes the file. Its name is durable only once the directory's is.
    pub(super) fn finish(mut self) -> Result<Self> {
        self.file.take().map_or(Ok(()), |file| file.sync())?;
        Ok(self)
    }

    pub(super) fn keep(mut self) -> BitsFile {
        self.is_kept = true;
        self.file()
    }

    fn file(&self) -> BitsFile {
        BitsFile { id: self.id, bytes: self.bytes }
    }

    fn open(&self) -> Result<Box<dyn File>> {
        Ok(self.disk.open(&names::bits(self.id))?)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.is_kept {
            // What is left behind goes at the next start.
            let _ = self.disk.remove(&names::bits(self.id));
        }
    }
}

impl Store {
    /// An empty file. Blocks.
    pub fn spool(&self, origin: Origin) -> Result<Spool> {
        // A file of bits without a catalog would pass for damage.
        self.manifest.save()?;
        let (disk, id) = (Arc::clone(&self.platform.disk), (self.platform.new_id)());
        let file = Some(disk.create(&names::bits(id))?);
        Ok(Spool { disk, id, file, origin, bytes: 0, is_kept: false })
    }

    pub(super) fn spool_of(&self, filter: &Filter) -> Result<Spool> {
        let mut spool = self.spool(Origin::Native)?;
        filter.export(Format::Native)?.write_to(&mut spool)?;
        Ok(spool)
    }

    /// Refuses, from its header alone, a file that could not become the filter `name`.
    pub(crate) fn check_import(&self, name: &Name, header: &Header) -> Result<()> {
        self.catalog(|catalog| catalog.check_free(name))?;
        self.resources.budget.reserve(header.memory_bytes())?;
        Ok(())
    }

    /// Refuses, from its header alone, a file that could not merge into `name`.
    pub(crate) fn check_merge(&self, name: &Name, header: &Header) -> Result<()> {
        self.get(name)?.filter.check_compatible(header)?;
        // The target ends at least as large as the file, so this bounds what is spooled.
        Budget::new(self.resources.budget.limit()).reserve(header.memory_bytes())?;
        Ok(())
    }

    /// Creates `name` from a file. Blocks.
    pub fn import(&self, name: Name, spool: Spool) -> Result<Arc<Entry>> {
        let spool = self.in_native_format(spool)?;
        let file = spool.open()?;
        let filter = reader(&*file, Origin::Native)?.to_filter(&self.resources)?;
        let record = Record { uid: (self.platform.new_id)(), spec: *filter.spec() };
        let command = Command::Create { name, record, or_keep: false };
        self.commit(command, Some(spool.finish()?), |_| Ok(filter))
    }

    /// Blocks.
    pub fn merge(
        &self,
        target: &Entry,
        source: Source,
        options: MergeOptions,
    ) -> Result<MergeReport> {
        let spool = match source {
            Source::Local(source) if options.dry_run => {
                return Ok(target
                    .filter
                    .prepare_merge(&source.filter, options.when_too_full)?
                    .report());
            }
            Source::Local(source) => {
                target.filter.check_compatible(source.filter.export(Format::Native)?.header())?;
                self.spool_of(&source.filter)?
            }
            Source::File(spool) => self.in_native_format(spool)?,
        };
        let file = spool.open()?;
        let mut reader = reader(&*file, Origin::Native)?;
        let merge = target.filter.prepare_file_merge(&mut reader, options.when_too_full)?;
        match merge.report() {
            report if options.dry_run => Ok(report),
            // The bits are there, but perhaps from adds that are not yet on disk.
            report if report.added_bits == 0 => self.flush().map(|()| report),
            _ => {
                let (spool, mut unfinished) = (spool.finish()?, target.merging.lock());
                let file = spool.file();
                self.record(vec![spool], |_| Event::Merge { uid: target.uid, file })?;
                Ok(merge.apply().inspect_err(|_| unfinished.push(file))?)
            }
        }
    }

    /// Guava's file has no checksum, so it is not kept as it is.
    fn in_native_format(&self, spool: Spool) -> Result<Spool> {
        if spool.origin == Origin::Native {
            return Ok(spool);
        }
        let mut native = self.spool(Origin::Native)?;
        reader(&*spool.open()?, spool.origin)?.write_native(&mut native)?;
        Ok(native)
    }
}

pub(super) fn reader(
    file: &dyn File,
    origin: Origin,
) -> Result<FileReader<Cursor<'_>>, bloomsmith_filter::Error> {
    FileReader::open(Cursor::new(file, 0), origin)
}
