//! A disk that times its syncs and counts its failures.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use prometheus::{Histogram, IntCounter};

use crate::platform::{Disk, File};

#[derive(Clone)]
pub(super) struct DiskMetrics {
    pub(super) sync_seconds: Histogram,
    pub(super) errors: IntCounter,
}

impl DiskMetrics {
    pub(super) fn observe(&self, disk: Arc<dyn Disk>) -> Arc<dyn Disk> {
        Arc::new(Observed { inner: disk, metrics: self.clone() })
    }
}

struct Observed<T> {
    inner: T,
    metrics: DiskMetrics,
}

impl<T> Observed<T> {
    fn counted<R>(&self, outcome: io::Result<R>) -> io::Result<R> {
        outcome.inspect_err(|_| self.metrics.errors.inc())
    }

    fn timed(&self, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.counted(self.metrics.sync_seconds.observe_closure_duration(sync))
    }

    fn file(&self, inner: Box<dyn File>) -> Box<dyn File> {
        Box::new(Observed { inner, metrics: self.metrics.clone() })
    }
}

impl Disk for Observed<Arc<dyn Disk>> {
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(self.file(self.counted(self.inner.create(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(self.file(self.inner.open(name)?))
    }

    fn rename(&self, name: &str, new_name: &str) -> io::Result<()> {
        self.counted(self.inner.rename(name, new_name))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.inner.remove(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.inner.list()
    }

    fn sync(&self) -> io::Result<()> {
        self.timed(|| self.inner.sync())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.inner.free_bytes()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.inner.path(name)
    }
}

impl File for Observed<Box<dyn File>> {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.inner.read_at(bytes, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.counted(self.inner.write_all_at(bytes, offset))
    }

    fn write_uncached_at(&mut self, blocks: &[u8], offset: u64) -> io::Result<()> {
        let outcome = self.inner.write_uncached_at(blocks, offset);
        self.counted(outcome)
    }

    fn length(&self) -> io::Result<u64> {
        self.inner.length()
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.counted(self.inner.truncate(length))
    }

    fn sync(&self) -> io::Result<()> {
        self.timed(|| self.inner.sync())
    }
}
