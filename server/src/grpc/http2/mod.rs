//! Serving HTTP/2 on one connection, with h2 itself.
//!
//! hyper fixes a connection's flow-control windows when it opens, and leaves unread frames inside
//! h2, where a small one costs 256 bytes. A client with many calls could then use up the window of
//! the connection, or h2's patience. Here, what arrives is swept into an [`inbox`] for each call,
//! and the [`windows`] narrow before that of the connection is full.

mod inbox;
mod replies;
mod socket;
mod windows;

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use h2::{Ping, PingPong};
use http::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use inbox::Inboxes;
use socket::{ByteCounts, CountedSocket};
pub(super) use windows::Windows;

use crate::limits::MAX_STREAMS_PER_CONNECTION;

/// Finds clients that vanished without closing their connection.
const PING_PERIOD: Duration = Duration::from_secs(30);

const MAX_HEADER_BYTES: u32 = 16 << 10;

pub(super) struct Http2Connection<Io> {
    h2: h2::server::Connection<CountedSocket<Io>, Bytes>,
    counts: Arc<ByteCounts>,
    inboxes: Inboxes,
    windows: Windows,
    width: Width,
}

/// Of the streams' windows. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Wide,
    MustNarrow,
    Narrow,
}

impl<Io: AsyncRead + AsyncWrite + Unpin> Http2Connection<Io> {
    /// Waits for the client's preface.
    pub(super) async fn open(io: Io, windows: Windows) -> Result<Self, h2::Error> {
        let counts = Arc::new(ByteCounts::new(windows.sweep_bytes()));
        let h2 = h2::server::Builder::new()
            .initial_connection_window_size(windows.wide_connection())
            .initial_window_size(windows.wide_stream())
            .max_frame_size((windows.wide_stream() / 4).clamp(16 << 10, 256 << 10))
            .max_send_buffer_size(windows.wide_stream().min(512 << 10) as usize)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            // The default of 20 takes a client that cancels a few dozen calls for an attacker.
            .max_pending_accept_reset_streams(MAX_STREAMS_PER_CONNECTION as usize * 4)
            // The sweeps bound the memory of small frames, so no number of them is too many.
            .data_frame_budget(usize::MAX)
            .handshake(CountedSocket::new(io, Arc::clone(&counts)))
            .await?;
        Ok(Self { h2, counts, inboxes: Inboxes::default(), windows, width: Width::Wide })
    }

    /// Gives each call to `answer`, until the client leaves. Once `stopping` is cancelled, it takes
    /// no new call, and ends with the last one.
    pub(super) async fn serve<F>(
        mut self,
        mut answer: impl FnMut(Request<Body>) -> F,
        on_progress: impl Fn(),
        stopping: &CancellationToken,
    ) -> Result<(), h2::Error>
    where
        F: Future<Output = Result<Response<Body>, Infallible>> + Send + 'static,
    {
        let mut vanished = pin!(wait_for_silence(self.h2.ping_pong(), Arc::clone(&self.counts)));
        let mut is_draining = false;
        loop {
            tokio::select! {
                biased;
                () = stopping.cancelled(), if !is_draining => {
                    self.h2.graceful_shutdown();
                    is_draining = true;
                }
                outcome = poll_fn(|context| self.poll_calls(context, &mut answer, &on_progress)) => return outcome,
                () = &mut vanished => return Ok(()),
            }
        }
    }

    fn poll_calls<F>(
        &mut self,
        context: &mut Context<'_>,
        answer: &mut impl FnMut(Request<Body>) -> F,
        on_progress: &impl Fn(),
    ) -> Poll<Result<(), h2::Error>>
    where
        F: Future<Output = Result<Response<Body>, Infallible>> + Send + 'static,
    {
        loop {
            let accepted = self.h2.poll_accept(context)?;
            if self.counts.take_progress() {
                on_progress();
            }
            match accepted {
                Poll::Ready(Some((request, responder))) => {
                    let request = request.map(|stream| self.inboxes.open(stream));
                    tokio::spawn(replies::send(answer(request), responder));
                }
                Poll::Ready(None) => return Poll::Ready(Ok(())),
                Poll::Pending if self.counts.is_paused() => self.sweep(),
                // Polling again sends the new windows.
                Poll::Pending if self.width == Width::MustNarrow && self.narrow().is_ok() => {}
                Poll::Pending => return Poll::Pending,
            }
        }
    }

    fn sweep(&mut self) {
        let unread_bytes = self.inboxes.sweep();
        if self.width == Width::Wide && unread_bytes >= self.windows.narrow_at_bytes() {
            self.width = Width::MustNarrow;
        }
        self.counts.resume();
    }

    /// Fails until the client has acknowledged the first settings.
    fn narrow(&mut self) -> Result<(), h2::Error> {
        // In this order, so that the client cannot spend the new room on wide streams.
        self.h2.set_initial_window_size(self.windows.narrow_stream())?;
        self.h2.set_target_window_size(self.windows.narrow_connection());
        self.width = Width::Narrow;
        Ok(())
    }
}

/// Ends once the client has sent nothing for a period after a ping.
async fn wait_for_silence(pings: Option<PingPong>, counts: Arc<ByteCounts>) {
    if let Some(mut pings) = pings {
        loop {
            sleep(PING_PERIOD).await;
            let mut pong = pin!(pings.ping(Ping::opaque()));
            let mut bytes_before = counts.read_bytes();
            // The pong may wait behind megabytes of keys, so any byte counts.
            while timeout(PING_PERIOD, &mut pong).await.is_err() {
                if counts.read_bytes() == bytes_before {
                    return;
                }
                bytes_before = counts.read_bytes();
            }
        }
    }
    std::future::pending().await
}
