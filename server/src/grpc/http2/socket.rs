//! Counting a connection's bytes, and pausing its reads for a sweep. h2 would read on for as long
//! as bytes arrive. And closing it so that the client can still read what was sent.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

/// A client has not stalled while it keeps sending or reading this much more. Its calls share one
/// link, so it does not matter on which.
const PROGRESS_BYTES: u64 = 256 << 10;

/// How long a client has to close its own side. Closing with its bytes unread would reset the
/// connection, and it could lose the last replies.
const LINGER: Duration = Duration::from_millis(500);

/// Shared by the socket, which h2 owns, and the loop that polls h2. Both are in one task.
pub(super) struct ByteCounts {
    read_bytes: AtomicU64,
    written_bytes: AtomicU64,
    pause_at_bytes: AtomicU64,
    /// Those read and written when progress was last taken.
    bytes_at_progress: AtomicU64,
    bytes_between_pauses: u64,
}

impl ByteCounts {
    pub(super) fn new(bytes_between_pauses: u64) -> Self {
        Self {
            read_bytes: AtomicU64::new(0),
            written_bytes: AtomicU64::new(0),
            pause_at_bytes: AtomicU64::new(bytes_between_pauses),
            bytes_at_progress: AtomicU64::new(0),
            bytes_between_pauses,
        }
    }

    pub(super) fn read_bytes(&self) -> u64 {
        self.read_bytes.load(Relaxed)
    }

    /// Whether [`PROGRESS_BYTES`] have moved since this last said so.
    pub(super) fn take_progress(&self) -> bool {
        let bytes = self.read_bytes() + self.written_bytes.load(Relaxed);
        let has_progressed = bytes >= self.bytes_at_progress.load(Relaxed) + PROGRESS_BYTES;
        if has_progressed {
            self.bytes_at_progress.store(bytes, Relaxed);
        }
        has_progressed
    }

    /// Nothing wakes a paused reader: whoever polled it must resume, and poll again.
    pub(super) fn is_paused(&self) -> bool {
        self.bytes_until_pause() == 0
    }

    pub(super) fn resume(&self) {
        self.pause_at_bytes.store(self.read_bytes() + self.bytes_between_pauses, Relaxed);
    }

    fn count_write(&self, bytes: usize) -> usize {
        self.written_bytes.fetch_add(bytes as u64, Relaxed);
        bytes
    }

    fn bytes_until_pause(&self) -> u64 {
        self.pause_at_bytes.load(Relaxed).saturating_sub(self.read_bytes())
    }
}

pub(super) struct CountedSocket<Io> {
    io: Io,
    counts: Arc<ByteCounts>,
    /// Runs from when this side has stopped writing.
    linger: Option<Pin<Box<Sleep>>>,
}

impl<Io> CountedSocket<Io> {
    pub(super) fn new(io: Io, counts: Arc<ByteCounts>) -> Self {
        Self { io, counts, linger: None }
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for CountedSocket<Io> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, counts, .. } = self.get_mut();
        if counts.is_paused() {
            return Poll::Pending;
        }
        let filled_before = buffer.filled().len();
        let mut limited = io.take(counts.bytes_until_pause());
        ready!(Pin::new(&mut limited).poll_read(context, buffer))?;
        counts.read_bytes.fetch_add((buffer.filled().len() - filled_before) as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> AsyncWrite for CountedSocket<Io> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io)
            .poll_write(context, bytes)
            .map_ok(|bytes| self.counts.count_write(bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.io).poll_write_vectored(context, slices);
        written.map_ok(|bytes| self.counts.count_write(bytes))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { io, linger, .. } = self.get_mut();
        if linger.is_none() {
            ready!(Pin::new(&mut *io).poll_shutdown(context))?;
        }
        let linger = linger.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        let mut unwanted = [0; 4096];
        while linger.as_mut().poll(context).is_pending() {
            let mut buffer = ReadBuf::new(&mut unwanted);
            let read = ready!(Pin::new(&mut *io).poll_read(context, &mut buffer));
            if read.is_err() || buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
