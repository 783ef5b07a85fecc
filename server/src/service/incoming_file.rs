//! A filter's file as it arrives. Its header is read first, so a hopeless one is refused at once.

use bloomsmith_filter::{FileError, Header};
use bytes::Bytes;
use futures_util::stream::{BoxStream, Fuse};
use futures_util::{Stream, StreamExt, TryStreamExt};

use super::backend::Backend;
use crate::catalog::Policy;
use crate::contract::MAX_PACKED_FILE_BYTES;
use crate::error::Result;
use crate::limits::Lease;
use crate::store::{MergeOptions, Spool, Upload};

/// It is written to disk in pieces of at least this size, however it arrives.
const WRITE_BYTES: usize = 1 << 20;
const _: () = assert!(WRITE_BYTES >= Header::MAX_BYTES, "the first piece holds the header");
const _: () = assert!(WRITE_BYTES > MAX_PACKED_FILE_BYTES, "the first piece holds a small file");

/// What is to become of a file.
#[derive(Clone, Copy)]
pub(super) enum Destination {
    NewFilter(Policy),
    ExistingFilter(MergeOptions),
}

pub(super) struct IncomingFile<'a> {
    /// None for a dump from Redis, which tells what it holds only once it is whole.
    pub(super) header: Option<Header>,
    upload: Upload,
    start: Vec<u8>,
    rest: FilePieces<'a>,
}

pub(super) struct FilePieces<'a> {
    stream: Fuse<BoxStream<'a, Result<Bytes>>>,
    lease: &'a Lease,
}

impl<'a> IncomingFile<'a> {
    /// `start` is from [`FilePieces::read_start`].
    pub(super) fn new(start: Vec<u8>, rest: FilePieces<'a>, upload: Upload) -> Result<Self> {
        let header = Header::parse(&start, upload.origin)?;
        if let Some(header) = header.as_ref().filter(|_| rest.stream.is_done()) {
            header.check_length(start.len() as u64)?;
        }
        Ok(Self { header, upload, start, rest })
    }

    /// Its header, if it is small and needs nothing done to it. Its start is then all of it.
    pub(super) fn header_if_small(&self) -> Option<Header> {
        let is_small = self.upload.is_ready() && self.start.len() <= MAX_PACKED_FILE_BYTES;
        self.header.as_ref().filter(|_| is_small).cloned()
    }

    pub(super) fn into_start(self) -> Vec<u8> {
        self.start
    }

    /// As a native file, with its header.
    pub(super) async fn into_spool(self, backend: &Backend) -> Result<(Spool, Header)> {
        let Self { header, upload, start: mut buffer, mut rest } = self;
        let mut spool = backend.new_spool().await?;
        let mut actual = 0;
        while !buffer.is_empty() {
            actual += buffer.len() as u64;
            match header.as_ref().map(Header::file_bytes) {
                Some(declared) if actual > declared => {
                    return Err(FileError::WrongLength { declared, actual }.into());
                }
                Some(_) => {}
                // A dump is hardly longer than its bits.
                None => {
                    backend.check_could_fit(actual.saturating_sub(WRITE_BYTES as u64).into())?
                }
            }
            (spool, buffer) = backend.append(spool, buffer).await?;
            rest.refill(&mut buffer).await?;
        }
        if let Some(header) = header {
            // A cancelled upload looks like one that ended.
            header.check_length(actual)?;
            if upload.is_ready() {
                return Ok((spool, header));
            }
        }
        backend.convert(upload, spool).await
    }
}

impl<'a> FilePieces<'a> {
    pub(super) fn new(
        pieces: impl Stream<Item = Result<Bytes>> + Send + 'a,
        lease: &'a Lease,
    ) -> Self {
        Self { stream: pieces.boxed().fuse(), lease }
    }

    /// Enough for any header.
    pub(super) async fn read_start(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.refill(&mut start).await?;
        Ok(start)
    }

    /// Replaces the contents of `buffer` with the next [`WRITE_BYTES`] or more, or with the rest.
    pub(super) async fn refill(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.clear();
        while buffer.len() < WRITE_BYTES {
            self.lease.wait_for_client();
            let Some(piece) = self.stream.try_next().await? else { break };
            buffer.extend_from_slice(&piece);
        }
        self.lease.client_is_done();
        Ok(())
    }
}
