//! A filter's file while it is being written and verified.

use std::io::{self, Read, Take, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bloomsmith_filter::{Error as FilterError, FileReader, Filter, Format, Header};
use uuid::Uuid;

use super::files::names;
use super::manifest::BitsFile;
use super::space::DiskSpace;
use crate::error::Result;
use crate::platform::{Cursor, Disk, File};

/// A filter's file, or a pack of them, that the manifest does not name yet. Removed when dropped.
pub struct Spool {
    disk: Arc<dyn Disk>,
    space: Arc<DiskSpace>,
    id: Uuid,
    /// Closed once it is synced, since a checkpoint makes thousands.
    file: Option<Box<dyn File>>,
    bytes: u64,
    is_kept: AtomicBool,
    may_use_reserve: bool,
}

impl Spool {
    /// Blocks.
    pub(super) fn create(disk: Arc<dyn Disk>, space: Arc<DiskSpace>, id: Uuid) -> io::Result<Self> {
        let file = Some(disk.create(&names::bits(id))?);
        Ok(Self { disk, space, id, file, bytes: 0, is_kept: false.into(), may_use_reserve: false })
    }

    /// For a checkpoint, which the reserve is kept for.
    pub(super) fn allow_reserve(&mut self) {
        self.may_use_reserve = true;
    }

    /// Blocks.
    pub(super) fn write_filter(&mut self, filter: &Filter) -> Result<()> {
        Ok(filter.export(Format::Native)?.write_to(self)?)
    }

    /// Syncs the contents and closes the file. Its name is durable only once the directory's is.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.file.take().map_or(Ok(()), |file| file.sync())
    }

    /// Leaves the file on disk, for the manifest to name.
    pub(super) fn keep(&self) -> BitsFile {
        debug_assert!(self.file.is_none(), "the manifest names only files that are synced");
        self.is_kept.store(true, Relaxed);
        self.as_bits_file()
    }

    pub(super) fn as_bits_file(&self) -> BitsFile {
        self.file_at(self.whole())
    }

    pub fn whole(&self) -> Range<u64> {
        0..self.bytes
    }

    pub(super) fn file_at(&self, range: Range<u64>) -> BitsFile {
        let offset = (range != self.whole()).then_some(range.start);
        BitsFile { id: self.id, bytes: range.end.saturating_sub(range.start), offset }
    }

    /// It must be a native or a sparse file. Blocks.
    pub(crate) fn header(&self) -> Result<Header> {
        let file = self.open()?;
        Ok(read_bits_file(&*file, self.as_bits_file())?.header().clone())
    }

    /// Blocks.
    pub(crate) fn open(&self) -> Result<Box<dyn File>> {
        Ok(self.disk.open(&names::bits(self.id))?)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = self.file.as_deref().ok_or(io::ErrorKind::InvalidInput)?;
        if !self.may_use_reserve {
            self.space.check_fits(bytes.len() as u64)?;
        }
        self.space.note_written(bytes.len() as u64);
        let written = Cursor::new(file, self.bytes).write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut() {
            // What is left behind goes at the next start.
            let _ = self.disk.remove(&names::bits(self.id));
        }
    }
}

/// Reads `bits`, which is `file` or a part of it.
pub(super) fn read_bits_file(
    file: &dyn File,
    bits: BitsFile,
) -> Result<FileReader<Take<Cursor<'_>>>, FilterError> {
    let start = bits.offset.unwrap_or(0);
    // Its true length, so that a file that was cut short or has grown is found to be damaged.
    let rest = file.length()?.saturating_sub(start);
    let length = if bits.is_in_pack() { rest.min(bits.bytes) } else { rest };
    FileReader::open_stored(Cursor::new(file, start).take(length))
}
