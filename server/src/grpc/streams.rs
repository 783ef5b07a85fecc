//! Streams of batches. A batch is read only when there is room for its reply, which is the
//! back-pressure, and the first error ends the stream.

use std::pin::pin;

use bloomsmith_proto as pb;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tonic::{Request, Status, Streaming};

use super::batches::{Call, PendingAdd};
use super::limits::{Admission, Messages, Received};
use super::pipeline::ahead;
use super::{Handler, messages};
use crate::error::{Error, Result};

/// The bytes of replies that a stream may have waiting for the disk. It is about a million keys
/// in bitmaps, or 500 one-key batches: many syncs' worth, so the stream never waits for one.
const WAITING_REPLY_BYTES: usize = 128 << 10;

impl Handler {
    /// The messages of `request`, ending in an error that clients retry if the server stops.
    pub(super) fn inbound<T: prost::Message + Default + 'static>(
        &self,
        request: &Request<Streaming<T>>,
    ) -> Result<BoxStream<'static, Result<Received<T>>>> {
        let next = |mut messages: Messages| async move {
            Ok(messages.next().await?.map(|message| (message, messages)))
        };
        let stopping = Box::pin(self.stopping.clone().cancelled_owned());
        let messages = stream::try_unfold(Admission::messages(request)?, next);
        let mut messages = Box::pin(messages).take_until(stopping);
        Ok(Box::pin(stream::poll_fn(move |context| {
            messages.poll_next_unpin(context).map(|message| {
                message.or_else(|| messages.take_result().map(|()| Err(Error::ShuttingDown)))
            })
        })))
    }

    pub(super) fn add_stream(
        &self,
        request: &Request<Streaming<pb::AddStreamRequest>>,
    ) -> Result<BoxStream<'static, Result<pb::AddStreamResponse, Status>>> {
        let replies = self.acknowledged(request, messages::add_request)?;
        Ok(replies.map_ok(|(_, reply)| messages::add_response(reply)).err_into().boxed())
    }

    pub(super) async fn bulk_add(
        &self,
        request: Request<Streaming<pb::BulkAddRequest>>,
    ) -> Result<pb::BulkAddResponse> {
        let mut replies = pin!(self.acknowledged(&request, messages::bulk_request)?);
        let mut summary = pb::BulkAddResponse::default();
        while let Some((keys, reply)) = replies.try_next().await? {
            summary.key_count += keys as u64;
            summary.new_count += reply.new_count;
            summary.uncertain |= reply.uncertain;
            if reply.over_capacity {
                (summary.over_capacity, summary.estimated_fp_rate) =
                    (true, reply.estimated_fp_rate);
            }
        }
        Ok(summary)
    }

    pub(super) fn contains_stream(
        &self,
        request: &Request<Streaming<pb::ContainsStreamRequest>>,
    ) -> Result<BoxStream<'static, Result<pb::ContainsStreamResponse, Status>>> {
        let start = (Call::new(self, request), self.inbound(request)?);
        let replies = stream::try_unfold(start, |(mut call, mut inbound)| async move {
            let Some(Received { message, lease: _lease }) = inbound.try_next().await? else {
                return Ok(None);
            };
            let response = call.contains(messages::contains_request(message)).await?;
            Ok(Some((messages::contains_response(response), (call, inbound))))
        });
        Ok(replies.boxed())
    }

    /// Applies batches while those before them wait for the disk. Yields each one's number of keys
    /// and its reply.
    fn acknowledged<T: prost::Message + Default + 'static>(
        &self,
        request: &Request<Streaming<T>>,
        to_add: fn(T) -> pb::AddRequest,
    ) -> Result<impl Stream<Item = Result<(usize, pb::AddResponse)>> + use<T>> {
        let start = (Call::new(self, request), self.inbound(request)?);
        let applied = stream::try_unfold(start, move |(mut call, mut inbound)| async move {
            let Some(Received { message, lease: _lease }) = inbound.try_next().await? else {
                return Ok(None);
            };
            Ok(Some((call.add(to_add(message)).await?, (call, inbound))))
        });
        let weight = |add: &Result<PendingAdd>| add.as_ref().map_or(0, PendingAdd::bytes);
        let applied = ahead(applied, WAITING_REPLY_BYTES, weight);
        Ok(applied.and_then(|add| async { Ok((add.keys, add.acknowledged().await?)) }))
    }
}
