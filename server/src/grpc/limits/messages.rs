//! Cutting a request's body into gRPC messages, within the limit on bytes in flight.
//!
//! tonic's own decoder keeps, for as long as a stream is open, a buffer as large as the largest
//! message that it has seen, and has no way to make a message wait for memory.

use std::sync::Arc;

use bloomsmith_proto::limits::MAX_MESSAGE_BYTES;
use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tonic::Status;
use tonic::body::Body;

use super::connection::Connection;
use super::encoding::{Encoding, gunzip};
use crate::error::{Error, Result};
use crate::grpc::methods::{Requests, Traffic};
use crate::limits::Lease;

/// A message up to this size never waits: the limit on streams bounds those.
const SMALL_MESSAGE_BYTES: usize = 96 << 10;

/// Above the 1 MiB that the contract advises.
const LARGE_MESSAGE_BYTES: usize = 1280 << 10;

/// A query over this size may have to queue: for memory, or with tiny keys for a worker.
const TINY_MESSAGE_BYTES: usize = 16 << 10;

/// A flag for compression, then a big-endian length.
const PREFIX_BYTES: usize = 5;

/// A message, and the memory that it may take until it is dropped.
pub(super) struct Received {
    pub(super) bytes: Bytes,
    /// None for a small one.
    pub(super) lease: Option<Lease>,
}

pub(super) struct MessageReader {
    body: Body,
    /// What is left of the last frame.
    unread: Bytes,
    encoding: Encoding,
    connection: Arc<Connection>,
    is_query: bool,
    requests: Requests,
}

impl MessageReader {
    pub(super) fn new(
        body: Body,
        encoding: Encoding,
        connection: Arc<Connection>,
        requests: Requests,
        traffic: Traffic,
    ) -> Self {
        let is_query = traffic == Traffic::Queries;
        Self { body, unread: Bytes::new(), encoding, connection, is_query, requests }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Received>> {
        if !self.fill().await? {
            return Ok(None);
        }
        let mut prefix = self.take(PREFIX_BYTES).await?;
        let is_compressed = prefix.get_u8() != 0;
        let length = prefix.get_u32() as usize;
        if is_compressed && self.encoding == Encoding::Identity {
            let fault = "the message is marked as compressed, but the call has no grpc-encoding";
            return Err(Status::internal(fault).into());
        }
        if length > MAX_MESSAGE_BYTES {
            return Err(Error::MessageTooLarge(length));
        }
        let queues_above = if self.is_query { TINY_MESSAGE_BYTES } else { SMALL_MESSAGE_BYTES };
        if self.requests == Requests::Stream && (length > queues_above || is_compressed) {
            // Earlier replies go out first, and a caller that only looks ahead goes no further.
            // Otherwise unread replies could stop this call while it has a place in a queue, which
            // it would then never use or give up.
            tokio::task::yield_now().await;
        }
        let message = if length <= SMALL_MESSAGE_BYTES {
            Received { bytes: self.take(length).await?, lease: None }
        } else {
            // Only unpacking tells the size of a compressed message.
            let most_bytes = if is_compressed { MAX_MESSAGE_BYTES } else { length };
            self.take_large(length, most_bytes).await?
        };
        if !is_compressed {
            return Ok(Some(message));
        }
        unpack(message, &self.connection, self.is_query).await.map(Some)
    }

    /// Takes `length` bytes, once there is memory for a message of `most_bytes`.
    async fn take_large(&mut self, length: usize, most_bytes: usize) -> Result<Received> {
        // Nothing is read during the wait, so HTTP/2's flow control holds the client back.
        let lease = wait_for_memory(&self.connection, self.is_query, most_bytes).await;
        lease.wait_for_client();
        let bytes = self.take(length).await?;
        lease.client_is_done();
        Ok(Received { bytes, lease: Some(lease) })
    }

    /// Makes no copy when the bytes lie in one frame.
    async fn take(&mut self, length: usize) -> Result<Bytes> {
        if self.unread.len() >= length {
            return Ok(self.unread.split_to(length));
        }
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            if !self.fill().await? {
                return Err(Status::internal("the request ends inside a message").into());
            }
            let piece = self.unread.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.unread.split_to(piece));
        }
        Ok(bytes.into())
    }

    /// Makes `unread` not empty, unless the body has ended.
    async fn fill(&mut self) -> Result<bool> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
        Ok(true)
    }
}

/// The lease of `packed`, if it has one, must be for the largest message.
async fn unpack(packed: Received, connection: &Connection, is_query: bool) -> Result<Received> {
    let lease = match packed.lease {
        Some(lease) => lease,
        None => match gunzip(&packed.bytes, SMALL_MESSAGE_BYTES)? {
            Some(bytes) => return Ok(Received { bytes, lease: None }),
            None => wait_for_memory(connection, is_query, MAX_MESSAGE_BYTES).await,
        },
    };
    let bytes = gunzip(&packed.bytes, MAX_MESSAGE_BYTES)?.ok_or(Error::UnpackedTooLarge)?;
    Ok(Received { bytes, lease: Some(lease) })
}

async fn wait_for_memory(connection: &Connection, is_query: bool, length: usize) -> Lease {
    let pools = &connection.shared.pools;
    let pools = if is_query { &pools.queries } else { &pools.changes };
    let pool = if length > LARGE_MESSAGE_BYTES { &pools.huge } else { &pools.large };
    // Decoding can make a second copy.
    pool.lease(length as u32 * 2, &connection.hang_up).await
}

/// The body of a request that has only `message`.
pub(super) fn body_of(message: Bytes) -> Body {
    let prefix = [&[0][..], &(message.len() as u32).to_be_bytes()].concat();
    let frames = [prefix.into(), message].map(|bytes| Ok::<_, Status>(Frame::data(bytes)));
    Body::new(StreamBody::new(futures_util::stream::iter(frames)))
}

#[cfg(test)]
mod tests;
