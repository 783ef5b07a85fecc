//! Streams of batches. A batch is read only when there is room for its reply, which is the
//! back-pressure, and the first error ends the stream.

use std::pin::pin;

use bloomsmith_proto as pb;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tonic::{Request, Status, Streaming};

use super::batches::{Call, Started};
use super::limits::{Admission, Messages, Received};
use super::{Handler, messages};
use crate::error::{Error, Result};
use crate::pipeline::ahead;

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
        let started = self.start_each(request, |mut call, request| async move {
            Ok((call.contains(request.map(messages::contains_request)).await?, call))
        })?;
        // A single server answers at once, so has nothing to overlap.
        let started =
            if self.node.replica.is_some() { overlapped(started).boxed() } else { started.boxed() };
        let replies = started.and_then(|query| query.answer());
        Ok(replies.map_ok(messages::contains_response).err_into().boxed())
    }

    /// Yields each batch's number of keys and its reply.
    fn acknowledged<T: prost::Message + Default + 'static>(
        &self,
        request: &Request<Streaming<T>>,
        to_add: fn(T) -> pb::AddRequest,
    ) -> Result<impl Stream<Item = Result<(usize, pb::AddResponse)>> + use<T>> {
        let started = self.start_each(request, move |mut call, request| async move {
            Ok((call.add(request.map(to_add)).await?, call))
        })?;
        Ok(overlapped(started).and_then(|add| async move { Ok((add.keys, add.answer().await?)) }))
    }

    /// Starts each batch in turn, until one is refused.
    fn start_each<T, R, S, F>(
        &self,
        request: &Request<Streaming<T>>,
        start: S,
    ) -> Result<impl Stream<Item = Result<Started<R>>> + use<T, R, S, F>>
    where
        T: prost::Message + Default + 'static,
        S: Fn(Call, Received<T>) -> F + Copy,
        F: Future<Output = Result<(Started<R>, Call)>>,
    {
        let first = (Call::new(self, request), self.inbound(request)?);
        Ok(stream::try_unfold(first, move |(call, mut inbound)| async move {
            let Some(request) = inbound.try_next().await? else { return Ok(None) };
            let (started, call) = start(call, request).await?;
            Ok(Some((started, (call, inbound))))
        }))
    }
}

/// Starts batches while those before them wait for the disk or for other replicas.
fn overlapped<R: Send + 'static>(
    started: impl Stream<Item = Result<Started<R>>> + Send + 'static,
) -> impl Stream<Item = Result<Started<R>>> {
    ahead(started, WAITING_REPLY_BYTES, |started| started.as_ref().map_or(0, |it| it.bytes))
}
