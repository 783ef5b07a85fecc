//! Adds and queries, unary and streamed.

use std::time::Duration;

use bloomsmith_proto as pb;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tonic::{Code, Status};

use super::{Client, is_refusal};
use crate::filters::{Batch, encode};
use crate::history::{Answer, Disk, KeyCall, Reach, Span};
use crate::seed::{Plant, now, one_in, pause};

/// What the batches of one call share.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub is_add: bool,
    pub is_transfer: bool,
    pub name: &'a str,
    pub disk: Disk,
    pub reach: Reach,
}

impl Client {
    /// Adds `batches` by any of the three calls, and says whether all were acknowledged.
    pub async fn add(&self, node: usize, name: &str, batches: &[Batch], reach: Reach) -> bool {
        let subject = self.add_subject(node, name, reach);
        let consistency = self.consistency(reach, Plant::EarlyAck);
        let mut stub = self.stub(node);
        let name = || name.to_owned();
        if one_in(8) {
            let requests = paced(batches, |batch| pb::BulkAddRequest {
                name: name(),
                batch,
                consistency,
                retry: false,
            });
            let (span, reply) = self.attempt("a bulk add", stub.bulk_add(requests)).await;
            // The batches before a refused one may have been added.
            let reply = reply.map(|_| None).map_err(|_| Status::unknown(""));
            self.note(subject, batches, span, reply)
        } else if batches.len() > 1 || one_in(4) {
            let requests = paced(batches, |batch| pb::AddStreamRequest {
                name: name(),
                batch,
                consistency,
                ..Default::default()
            });
            let open =
                async { Ok(stub.add_stream(requests).await?.into_inner().map_ok(|it| it.is_new)) };
            self.note_each(subject, batches, open).await
        } else {
            self.add_at_once(node, subject.name, batches, reach).await
        }
    }

    /// Adds `batches` in one request, and says whether that was acknowledged.
    pub async fn add_at_once(
        &self,
        node: usize,
        name: &str,
        batches: &[Batch],
        reach: Reach,
    ) -> bool {
        let subject = self.add_subject(node, name, reach);
        let consistency = self.consistency(reach, Plant::EarlyAck);
        let batch = encode(batches);
        let request =
            pb::AddRequest { name: name.into(), batch, consistency, ..Default::default() };
        let (span, reply) = self.attempt("an add", self.stub(node).add(request)).await;
        self.note(subject, batches, span, reply.map(|it| Some(it.into_inner().is_new)))
    }

    fn add_subject<'a>(&self, node: usize, name: &'a str, reach: Reach) -> Subject<'a> {
        Subject { is_add: true, is_transfer: false, name, disk: self.disk(node), reach }
    }

    /// Queries `batches`, in one request, a stream or a search, and says whether all were answered.
    pub async fn contains(&self, node: usize, name: &str, batches: &[Batch], reach: Reach) -> bool {
        let subject =
            Subject { is_add: false, is_transfer: false, name, disk: self.disk(node), reach };
        let consistency = self.consistency(reach, Plant::LocalRead);
        if reach != Reach::Settled && one_in(5) {
            return self.search(subject, batches, consistency).await;
        }
        let mut stub = self.stub(node);
        if reach != Reach::Settled && one_in(5) {
            let requests = paced(batches, |batch| pb::ContainsStreamRequest {
                name: name.into(),
                batch,
                consistency,
                bitmap: false,
            });
            let open = async {
                Ok(stub.contains_stream(requests).await?.into_inner().map_ok(|it| it.maybe))
            };
            return self.note_each(subject, batches, open).await;
        }
        let batch = encode(batches);
        let request = pb::ContainsRequest { name: name.into(), batch, consistency, bitmap: false };
        let (span, reply) = self.attempt("a query", stub.contains(request)).await;
        self.note(subject, batches, span, reply.map(|it| Some(it.into_inner().maybe)))
    }

    fn consistency(&self, reach: Reach, plant: Plant) -> i32 {
        match reach == Reach::Majority && self.cluster.plant != Some(plant) {
            true => pb::Consistency::Majority.into(),
            false => pb::Consistency::Local.into(),
        }
    }

    async fn note_each<S: Stream<Item = Result<Vec<bool>, Status>> + Unpin>(
        &self,
        subject: Subject<'_>,
        batches: &[Batch],
        open: impl Future<Output = Result<S, Status>>,
    ) -> bool {
        let begin = now();
        let mut rest = batches;
        let read = async {
            let mut replies = open.await?;
            while let Some(flags) = replies.try_next().await? {
                let span = Span { begin, end: now() };
                self.note(subject, rest.split_off(..1).unwrap(), span, Ok(Some(flags)));
            }
            // A connection that breaks can look like the end.
            if rest.is_empty() { Ok(()) } else { Err(Status::unknown("replies are missing")) }
        };
        let (span, outcome) = self.attempt("a stream", read).await;
        outcome.map_or_else(|status| self.note(subject, rest, span, Err(status)), |()| true)
    }

    /// Records one reply to all of `batches`, and says whether it was a success.
    pub(super) fn note(
        &self,
        Subject { is_add, is_transfer, name, disk, reach }: Subject<'_>,
        batches: &[Batch],
        span: Span,
        reply: Result<Option<Vec<bool>>, Status>,
    ) -> bool {
        if reach == Reach::Majority && reply.as_ref().is_err_and(|it| it.code() == Code::NotFound) {
            self.sight(name, None, span);
        }
        let mut flags = reply.as_ref().map(Option::as_deref);
        for batch in batches.iter().cloned() {
            let keys = (batch.end - batch.start) as usize;
            let (answer, end) = match &mut flags {
                Ok(Some(flags)) => {
                    (Answer::Flags(flags.split_off(..keys).unwrap().into()), span.end)
                }
                Ok(None) => (Answer::Done, span.end),
                Err(status) if status.code() == Code::NotFound => (Answer::NotFound, span.end),
                Err(status) if is_refusal(status) => (Answer::Refused, span.end),
                Err(_) => (Answer::Unknown, Duration::MAX),
            };
            let span = Span { end, ..span };
            let call = KeyCall {
                is_add,
                is_transfer,
                name: name.into(),
                batch,
                disk,
                reach,
                span,
                answer,
            };
            self.cluster.history().key_calls.push(call);
        }
        reply.is_ok()
    }
}

/// A request for each batch: all at once, or with pauses for things to change in.
fn paced<T: Send + 'static>(
    batches: &[Batch],
    request: impl Fn(Option<pb::Batch>) -> T,
) -> BoxStream<'static, T> {
    let requests: Vec<T> = batches.chunks(1).map(|batch| request(encode(batch))).collect();
    let is_slow = one_in(3);
    stream::iter(requests)
        .then(move |request| async move {
            if is_slow {
                pause(0..150).await;
            }
            request
        })
        .boxed()
}
