//! The file of a sharded filter, as it arrives.

use bloomsmith_filter::{FileError, PART_CHECKSUM_BYTES, ShardedHeader};
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::service::incoming_file::FilePieces;

pub(super) struct ShardedFile<'a> {
    pub(super) header: ShardedHeader,
    pieces: FilePieces<'a>,
    unread: Bytes,
    /// With those that are unread.
    received_bytes: u64,
}

impl<'a> ShardedFile<'a> {
    pub(super) fn new(start: Vec<u8>, pieces: FilePieces<'a>) -> Result<Self> {
        let header = ShardedHeader::from_bytes(&start)?;
        let received_bytes = start.len() as u64;
        let unread = Bytes::from(start).slice(header.header_bytes()..);
        Ok(Self { header, pieces, unread, received_bytes })
    }

    /// Sends the next part, whose index that is, unless it is no longer wanted. Its last piece waits
    /// for its checksum, so that no shard takes another's part.
    pub(super) async fn pass_on(&mut self, index: u16, out: mpsc::Sender<Bytes>) -> Result<()> {
        let mut checksum = self.header.part_checksum(index);
        let mut left = self.header.part_bytes[usize::from(index)];
        while left > 0 {
            let piece = self.take(left).await?;
            checksum.update(&piece);
            left -= piece.len() as u64;
            if left == 0 && self.take_checksum().await? != checksum.to_bytes() {
                return Err(FileError::PartChecksum(index).into());
            }
            if out.send(piece).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn check_ended(&mut self) -> Result<()> {
        if self.fill().await? { Err(self.wrong_length()) } else { Ok(()) }
    }

    async fn take_checksum(&mut self) -> Result<Vec<u8>> {
        let mut checksum = Vec::new();
        while checksum.len() < PART_CHECKSUM_BYTES {
            checksum.extend(self.take((PART_CHECKSUM_BYTES - checksum.len()) as u64).await?);
        }
        Ok(checksum)
    }

    /// At least one byte, and at most `most`.
    async fn take(&mut self, most: u64) -> Result<Bytes> {
        if !self.fill().await? {
            return Err(self.wrong_length());
        }
        Ok(self.unread.split_to(most.min(self.unread.len() as u64) as usize))
    }

    /// Says whether any byte is unread.
    async fn fill(&mut self) -> Result<bool> {
        if self.unread.is_empty() {
            let mut buffer = Vec::new();
            self.pieces.refill(&mut buffer).await?;
            self.received_bytes += buffer.len() as u64;
            self.unread = buffer.into();
        }
        Ok(!self.unread.is_empty())
    }

    fn wrong_length(&self) -> Error {
        FileError::WrongLength { declared: self.header.file_bytes(), actual: self.received_bytes }
            .into()
    }
}
