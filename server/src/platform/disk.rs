//! One flat directory of files, with exactly the operations that durability rests on.

#![expect(clippy::disallowed_methods, reason = "this is where files come from")]

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use super::direct::DirectWriter;

/// A change to the directory is durable only after [`sync`](Disk::sync).
pub trait Disk: Send + Sync {
    /// An empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, name: &str, new_name: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn sync(&self) -> io::Result<()>;
    /// What more can be written.
    fn free_bytes(&self) -> io::Result<u64>;
    /// Where an operator finds the file.
    fn path(&self, name: &str) -> PathBuf;
}

/// A change to a file is durable only after [`sync`](File::sync).
pub trait File: Send + Sync {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// For whole blocks that are about to be synced, and that nobody will read soon.
    fn write_uncached_at(&mut self, blocks: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(blocks, offset)
    }
    fn length(&self) -> io::Result<u64>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// A real directory, locked for as long as this lives.
pub(super) struct Directory {
    path: PathBuf,
    _lock: fs::File,
}

struct RealFile {
    file: fs::File,
    path: PathBuf,
    direct: DirectWriter,
}

impl Directory {
    pub(super) fn lock(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|dir| !dir.exists()).count();
        // Hashes of guessable keys tell which were added, so only the owner may read them.
        with_path(&path, fs::DirBuilder::new().recursive(true).mode(0o700).create(&path))?;
        for parent in path.ancestors().skip(1).take(missing) {
            sync_directory(parent)?;
        }
        let lock_path = path.join("lock");
        let lock = with_path(&lock_path, fs::File::create(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::Error(error)) => with_path(&lock_path, Err(error)),
            Err(TryLockError::WouldBlock) => with_path(
                &path,
                Err(io::Error::other(
                    "another server is using it; give this one its own --data-dir",
                )),
            ),
        }
    }

    fn file(&self, name: &str, options: &mut OpenOptions) -> io::Result<Box<dyn File>> {
        let path = self.path(name);
        let file = with_path(&path, options.read(true).write(true).open(&path))?;
        Ok(Box::new(RealFile { file, path, direct: DirectWriter::default() }))
    }
}

impl Disk for Directory {
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.file(name, OpenOptions::new().create(true).truncate(true))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.file(name, &mut OpenOptions::new())
    }

    fn rename(&self, name: &str, new_name: &str) -> io::Result<()> {
        with_path(&self.path(name), fs::rename(self.path(name), self.path(new_name)))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        with_path(&self.path(name), fs::remove_file(self.path(name)))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name =
            |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
        with_path(
            &self.path,
            fs::read_dir(&self.path).and_then(|entries| entries.map(name).collect()),
        )
    }

    fn sync(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(&self.path)?;
        // Some network file systems report no size at all.
        if space.f_blocks == 0 {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

impl File for RealFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        with_path(&self.path, self.file.read_at(bytes, offset))
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        with_path(&self.path, self.file.write_all_at(bytes, offset))
    }

    fn write_uncached_at(&mut self, blocks: &[u8], offset: u64) -> io::Result<()> {
        with_path(&self.path, self.direct.write_all_at(&self.file, blocks, offset))
    }

    fn length(&self) -> io::Result<u64> {
        Ok(with_path(&self.path, self.file.metadata())?.len())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        with_path(&self.path, self.file.set_len(length))
    }

    fn sync(&self) -> io::Result<()> {
        with_path(&self.path, self.file.sync_data())
    }
}

fn sync_directory(path: &Path) -> io::Result<()> {
    with_path(path, fs::File::open(path).and_then(|directory| directory.sync_all()))
}

fn with_path<T>(path: &Path, outcome: io::Result<T>) -> io::Result<T> {
    outcome.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// A position in a file, for code that reads and writes streams.
pub(crate) struct Cursor<'a> {
    file: &'a dyn File,
    offset: u64,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(file: &'a dyn File, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(bytes, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl Write for Cursor<'_> {
    /// Syncs now and then. A gigabyte of dirty pages would stall the log's next sync, and counts
    /// against a container's memory.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const SYNC_BYTES: u64 = 16 << 20;
        self.file.write_all_at(bytes, self.offset)?;
        let start = self.offset;
        self.offset += bytes.len() as u64;
        if start / SYNC_BYTES != self.offset / SYNC_BYTES {
            self.file.sync()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.offset = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(by) => self.file.length()?.saturating_add_signed(by),
            SeekFrom::Current(by) => self.offset.saturating_add_signed(by),
        };
        Ok(self.offset)
    }
}
