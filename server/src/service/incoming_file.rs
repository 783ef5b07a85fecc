//! A filter's file as it arrives. Its header is read first, so a hopeless one is refused at once.

use bloomsmith_filter::{FileError, Header, Origin};
use bytes::Bytes;
use futures_util::stream::{BoxStream, Fuse};
use futures_util::{Stream, StreamExt, TryStreamExt};

use super::backend::Backend;
use crate::contract::MAX_PACKED_FILE_BYTES;
use crate::error::Result;
use crate::limits::Lease;
use crate::store::Spool;

/// It is written to disk in pieces of at least this size, however it arrives.
const WRITE_BYTES: usize = 1 << 20;
const _: () = assert!(WRITE_BYTES >= Header::MAX_BYTES, "the first piece holds the header");
const _: () = assert!(WRITE_BYTES > MAX_PACKED_FILE_BYTES, "the first piece holds a small file");

pub(super) struct IncomingFile<'a> {
    pub(super) header: Header,
    origin: Origin,
    start: Vec<u8>,
    rest: Pieces<'a>,
}

struct Pieces<'a> {
    stream: Fuse<BoxStream<'a, Result<Bytes>>>,
    upload: Option<&'a Lease>,
}

impl<'a> IncomingFile<'a> {
    /// `upload` is the lease of the caller, if it is they who send the file.
    pub(super) async fn begin(
        pieces: impl Stream<Item = Result<Bytes>> + Send + 'a,
        origin: Origin,
        upload: Option<&'a Lease>,
    ) -> Result<Self> {
        let mut rest = Pieces { stream: pieces.boxed().fuse(), upload };
        let mut start = Vec::new();
        rest.refill(&mut start).await?;
        let header = Header::parse(&start, origin)?;
        if rest.stream.is_done() {
            header.check_length(start.len() as u64)?;
        }
        Ok(Self { header, origin, start, rest })
    }

    /// If so, its start is all of it.
    pub(super) fn is_small_and_native(&self) -> bool {
        self.origin == Origin::Native && self.start.len() <= MAX_PACKED_FILE_BYTES
    }

    pub(super) fn into_start(self) -> Vec<u8> {
        self.start
    }

    pub(super) async fn into_spool(self, backend: &Backend) -> Result<Spool> {
        let Self { header, origin, start: mut buffer, mut rest } = self;
        let mut spool = backend.new_spool(origin).await?;
        let declared = header.file_bytes();
        let mut actual = 0;
        while !buffer.is_empty() {
            actual += buffer.len() as u64;
            if actual > declared {
                return Err(FileError::WrongLength { declared, actual }.into());
            }
            (spool, buffer) = backend.append(spool, buffer).await?;
            rest.refill(&mut buffer).await?;
        }
        // A cancelled upload looks like one that ended.
        header.check_length(actual)?;
        Ok(spool)
    }
}

impl Pieces<'_> {
    /// Replaces the contents of `buffer` with the next [`WRITE_BYTES`] or more, or with the rest.
    async fn refill(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        while buffer.len() < WRITE_BYTES {
            if let Some(lease) = self.upload {
                lease.wait_for_client();
            }
            let Some(piece) = self.stream.try_next().await? else { break };
            buffer.extend_from_slice(&piece);
        }
        if let Some(lease) = self.upload {
            lease.client_is_done();
        }
        Ok(())
    }
}
