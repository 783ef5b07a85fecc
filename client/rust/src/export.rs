//! Downloading a filter as a file.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bloomsmith_proto::{ExportFilterRequest, ExportFilterResponse};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tonic::{Response, Streaming};

use crate::connection::{Connection, FromRoute, Route, Stub};
use crate::{Error, Result};

/// A filter's file, as a stream of its pieces. It ends with an error unless all of them came.
pub struct Export {
    route: Route,
    first: Option<Bytes>,
    /// `None` once it has ended.
    rest: Option<Streaming<ExportFilterResponse>>,
    uid: String,
    total_bytes: u64,
    received_bytes: u64,
}

impl Export {
    /// Waits for the first piece, so that a failure up to then is retried.
    pub(crate) async fn start(
        connection: &Connection,
        request: &ExportFilterRequest,
    ) -> Result<Self> {
        let start = |route, request| async move {
            let mut rest = Stub::from_route(&route).export_filter(request).await?.into_inner();
            let first = rest.message().await?;
            Ok(Response::new((first, rest, route)))
        };
        let (first, rest, route) = connection.long_call(request, start).await?;
        let first = first.ok_or_else(|| Error::bad_reply("has no file"))?;
        Ok(Self {
            route,
            first: Some(first.data),
            rest: Some(rest),
            uid: first.uid,
            total_bytes: first.total_bytes,
            received_bytes: 0,
        })
    }

    /// The [`uid`](crate::FilterInfo::uid) of the filter. Empty if its server does not say.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The length of the whole file.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// Counts a piece, or with `None` the end, and fails if the file is not of its stated length.
    fn count(&mut self, piece: Option<Bytes>) -> Result<Option<Bytes>> {
        self.received_bytes += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        let received = self.received_bytes;
        let total = self.total_bytes;
        if received > total || (piece.is_none() && received < total) {
            return Err(Error::bad_reply(format!("has {received} bytes of a file of {total}")));
        }
        Ok(piece)
    }
}

impl Stream for Export {
    type Item = Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Some(rest) = &mut this.rest else { return Poll::Ready(None) };
        let piece = match this.first.take() {
            Some(first) => this.count(Some(first)),
            None => match ready!(rest.poll_next_unpin(cx)).transpose() {
                Ok(reply) => this.count(reply.map(|reply| reply.data)),
                Err(status) => Err(this.route.failure(&status).error),
            },
        };
        if !matches!(piece, Ok(Some(_))) {
            this.rest = None;
        }
        Poll::Ready(piece.transpose())
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").field("total_bytes", &self.total_bytes).finish_non_exhaustive()
    }
}
