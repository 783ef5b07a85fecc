//! Cutting a request's body into gRPC messages, within the limit on bytes in flight.
//!
//! tonic's own decoder keeps, for as long as a stream is open, a buffer as large as the largest
//! message that it has seen, and has no way to make a message wait for memory.

use std::sync::Arc;

use bloomsmith_proto::limits::MAX_MESSAGE_BYTES;
use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use super::{Lease, Pool};
use crate::error::{Error, Result};

/// A message up to this size never waits: the limit on streams bounds those.
const SMALL_MESSAGE_BYTES: usize = 96 << 10;

/// A flag for compression, then a big-endian length.
const PREFIX_BYTES: usize = 5;

/// A message, and the memory that it may take until it is dropped.
pub(crate) struct Received<T> {
    pub(crate) message: T,
    pub(crate) lease: Option<Lease>,
}

impl<T> Received<T> {
    /// The message of a unary call, whose lease the layer holds.
    pub(crate) fn unary(message: T) -> Self {
        Self { message, lease: None }
    }

    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Received<U> {
        Received { message: convert(self.message), lease: self.lease }
    }
}

pub(crate) struct Messages {
    body: Body,
    /// What is left of the last frame.
    unread: Bytes,
    pool: Arc<Pool>,
    hang_up: CancellationToken,
}

impl Messages {
    pub(super) fn new(body: Body, pool: Arc<Pool>, hang_up: CancellationToken) -> Self {
        Self { body, unread: Bytes::new(), pool, hang_up }
    }

    pub(crate) async fn next<T: prost::Message + Default>(
        &mut self,
    ) -> Result<Option<Received<T>>> {
        let Some(Received { message, lease }) = self.next_bytes().await? else { return Ok(None) };
        let message = T::decode(message).map_err(|error| Status::internal(error.to_string()))?;
        Ok(Some(Received { message, lease }))
    }

    pub(super) async fn next_bytes(&mut self) -> Result<Option<Received<Bytes>>> {
        if !self.fill().await? {
            return Ok(None);
        }
        let mut prefix = self.take(PREFIX_BYTES).await?;
        let (is_compressed, length) = (prefix.get_u8() != 0, prefix.get_u32());
        if is_compressed {
            return Err(Status::unimplemented("this server takes no compressed messages").into());
        }
        if length as usize > MAX_MESSAGE_BYTES {
            return Err(Error::MessageTooLarge(length));
        }
        let mut lease = None;
        if length as usize > SMALL_MESSAGE_BYTES {
            // Decoding can make a second copy.
            lease.insert(self.pool.lease(length * 2, &self.hang_up).await).wait_for_client();
        }
        let message = self.take(length as usize).await?;
        lease.iter().for_each(Lease::client_is_done);
        Ok(Some(Received { message, lease }))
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

/// The body of a request that has only `message`.
pub(super) fn body_of(message: Bytes) -> Body {
    let prefix = [&[0][..], &(message.len() as u32).to_be_bytes()].concat();
    let frames = [prefix.into(), message].map(|bytes| Ok::<_, Status>(Frame::data(bytes)));
    Body::new(StreamBody::new(futures_util::stream::iter(frames)))
}
