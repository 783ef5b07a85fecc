//! A filter's file on its way in. An OR cannot be undone, so the file is kept on disk until all
//! of it has arrived and been verified.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use bloomsmith_filter::{FileReader, Origin};

use crate::error::Result;

pub(crate) struct Spool {
    /// Has no name, so it goes when it is dropped or the server ends.
    file: File,
    origin: Origin,
}

impl Spool {
    pub(super) fn new(dir: &Path, origin: Origin) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(dir)?, origin })
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all(bytes)?)
    }

    pub(super) fn reader(&self) -> Result<FileReader<&File>> {
        Ok(FileReader::open(&self.file, self.origin)?)
    }
}
