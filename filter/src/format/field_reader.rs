//! Reading a header's fields in turn.

use crate::FileError;

/// The bytes of a header that are yet to be read.
pub(super) struct FieldReader<'a>(pub(super) &'a [u8]);

impl FieldReader<'_> {
    pub(super) fn take<const N: usize>(&mut self) -> Result<[u8; N], FileError> {
        let (field, rest) = self.0.split_first_chunk().ok_or(FileError::HeaderCutShort)?;
        self.0 = rest;
        Ok(*field)
    }

    pub(super) fn u32(&mut self) -> Result<u32, FileError> {
        self.take().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, FileError> {
        self.take().map(u64::from_le_bytes)
    }
}
