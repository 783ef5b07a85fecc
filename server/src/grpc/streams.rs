//! Streams of batches. A batch is read only when there is room for its reply, which is the
//! back-pressure, and the first error ends the stream.

use bloomsmith_proto as pb;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Status, Streaming};

use super::batches::Call;
use super::keys::Keys;
use super::{Handler, messages};
use crate::error::{Error, Result};

/// A caller's messages.
pub(super) type Inbound<T> = BoxStream<'static, Result<T>>;

impl Handler {
    /// The messages of `request`, ending in an error that clients retry if the server stops.
    pub(super) fn inbound<T: Send + 'static>(&self, request: Request<Streaming<T>>) -> Inbound<T> {
        let stopping = Box::pin(self.stopping.clone().cancelled_owned());
        let mut messages = request.into_inner().take_until(stopping);
        stream::poll_fn(move |context| {
            messages.poll_next_unpin(context).map(|message| match message {
                Some(message) => Some(message.map_err(Error::from)),
                None => messages.take_result().map(|()| Err(Error::ShuttingDown)),
            })
        })
        .boxed()
    }
}

pub(super) fn add(
    call: Call,
    inbound: Inbound<pb::AddStreamRequest>,
) -> BoxStream<'static, Result<pb::AddStreamResponse, Status>> {
    let replies = stream::try_unfold((call, inbound), |(mut call, mut inbound)| async move {
        let Some(request) = inbound.try_next().await? else { return Ok(None) };
        let response = call.add(messages::add_request(request)).await?;
        Ok(Some((messages::add_response(response), (call, inbound))))
    });
    replies.boxed()
}

pub(super) fn contains(
    call: Call,
    inbound: Inbound<pb::ContainsStreamRequest>,
) -> BoxStream<'static, Result<pb::ContainsStreamResponse, Status>> {
    let replies = stream::try_unfold((call, inbound), |(mut call, mut inbound)| async move {
        let Some(request) = inbound.try_next().await? else { return Ok(None) };
        let response = call.contains(messages::contains_request(request)).await?;
        Ok(Some((messages::contains_response(response), (call, inbound))))
    });
    replies.boxed()
}

pub(super) async fn bulk_add(
    mut call: Call,
    mut inbound: Inbound<pb::BulkAddRequest>,
) -> Result<pb::BulkAddResponse> {
    let mut summary = pb::BulkAddResponse::default();
    while let Some(request) = inbound.try_next().await? {
        let keys = request.batch.as_ref().map(Keys::of).transpose()?;
        summary.key_count += keys.map_or(0, |keys| keys.len() as u64);
        let response = call.add(messages::bulk_request(request)).await?;
        summary.new_count += response.new_count;
        summary.uncertain |= response.uncertain;
        if response.over_capacity {
            (summary.over_capacity, summary.estimated_fp_rate) = (true, response.estimated_fp_rate);
        }
    }
    Ok(summary)
}
