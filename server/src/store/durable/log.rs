//! The key log, with group commit: whatever arrives during one sync goes out in the next.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, SetOnce};

use super::frames::{Frame, Writer};
use super::names;
use crate::error::{Error, Result};
use crate::platform::Disk;

/// Writers wait while this much is waiting for the disk.
const MAX_PENDING_BYTES: usize = 8 << 20;

/// For some segments, the bytes that are known to be on disk.
pub(crate) type Lengths = BTreeMap<u64, u64>;

/// Resolves when a record is on disk, or cannot be.
#[derive(Clone, Default)]
pub struct Ticket(Arc<SetOnce<Result<(), String>>>);

impl Ticket {
    pub async fn durable(&self) -> Result<()> {
        self.0.wait().await.clone().map_err(storage_error)
    }

    /// The outcome, after a [`KeyLog::flush`] that began once this was issued.
    pub(crate) fn outcome(&self) -> Result<()> {
        self.0.get().cloned().unwrap_or_else(|| Err("not flushed".into())).map_err(storage_error)
    }
}

pub(crate) fn storage_error(cause: String) -> Error {
    Error::Storage(io::Error::other(cause))
}

/// Records that will be written together.
#[derive(Default)]
struct Group {
    frame: Frame,
    ticket: Ticket,
    is_awaited: bool,
}

#[derive(Default)]
struct Tail {
    /// None until the first rotation.
    segment: Option<Writer>,
    /// The frame that is not being filled. The two swap, so that neither is allocated again.
    spare: Frame,
}

fn length_of(segment: Option<Writer>) -> Lengths {
    segment.into_iter().map(|segment| (segment.number(), segment.length())).collect()
}

pub(crate) struct KeyLog {
    pending: Mutex<Group>,
    tail: Mutex<Tail>,
    /// Set by a failed write. Nothing more is written until a checkpoint has replaced the log.
    failure: RwLock<Option<String>>,
    bytes: AtomicU64,
    has_work: Notify,
}

impl KeyLog {
    /// A log that already has `bytes` bytes, and that takes more once it is resumed.
    pub(crate) fn new(bytes: u64) -> Self {
        Self {
            pending: Mutex::default(),
            tail: Mutex::default(),
            failure: RwLock::new(None),
            bytes: bytes.into(),
            has_work: Notify::new(),
        }
    }

    /// Queues what `encode` appends. The ticket also covers all that was queued before.
    pub(crate) fn append(&self, encode: impl FnOnce(&mut Vec<u8>)) -> Ticket {
        let mut pending = self.pending.lock();
        encode(pending.frame.tail());
        if !std::mem::replace(&mut pending.is_awaited, true) {
            self.has_work.notify_one();
        }
        pending.ticket.clone()
    }

    pub(crate) fn pending_bytes(&self) -> u64 {
        self.pending.lock().frame.payload_bytes() as u64
    }

    /// The back-pressure of a slow disk.
    pub(crate) async fn room(&self) {
        let crowded = || {
            let pending = self.pending.lock();
            (pending.frame.payload_bytes() >= MAX_PENDING_BYTES).then(|| pending.ticket.clone())
        };
        while let Some(ticket) = crowded() {
            ticket.0.wait().await;
        }
    }

    /// Resolves when there may be something to flush.
    pub(crate) async fn work(&self) {
        self.has_work.notified().await;
    }

    /// Writes and syncs what is queued, and says whether anything was.
    pub(crate) fn flush(&self) -> bool {
        let Tail { segment, spare } = &mut *self.tail.lock();
        let mut group = {
            let mut pending = self.pending.lock();
            if !pending.is_awaited {
                return false;
            }
            let next = Group { frame: std::mem::take(spare), ..Group::default() };
            std::mem::replace(&mut *pending, next)
        };
        let outcome = match (self.failure(), segment) {
            (Some(failure), _) => Err(failure),
            (None, None) => Err("the log is closed".into()),
            (None, Some(_)) if group.frame.payload_bytes() == 0 => Ok(()),
            (None, Some(segment)) => self.write(segment, &mut group.frame),
        };
        // Only this flush has the group, so it is not set yet.
        let _ = group.ticket.0.set(outcome);
        group.frame.clear();
        *spare = group.frame;
        true
    }

    fn write(&self, segment: &mut Writer, frame: &mut Frame) -> Result<(), String> {
        let before = segment.length();
        segment.append(frame).map_err(|error| self.fail(&error))?;
        self.bytes.fetch_add(segment.length() - before, Relaxed);
        Ok(())
    }

    /// Refuses all writes until [`resume`](Self::resume).
    pub(crate) fn fail(&self, error: &dyn std::error::Error) -> String {
        tracing::error!("refusing writes, because the log cannot be written: {error}");
        self.failure.write().insert(error.to_string()).clone()
    }

    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.read().clone()
    }

    pub(crate) fn resume(&self) {
        *self.failure.write() = None;
    }

    /// Goes on in an empty segment, whose `number` it updates, and returns the length of all
    /// before it, and that of any that it ended.
    pub(crate) fn rotate(&self, disk: &dyn Disk, number: &mut u64) -> io::Result<(u64, Lengths)> {
        let tail = self.tail.lock();
        if tail.segment.as_ref().is_some_and(Writer::is_untouched) {
            return Ok((self.bytes(), Lengths::new()));
        }
        drop(tail);
        let next = number.checked_add(1).ok_or(io::ErrorKind::InvalidData)?;
        let file = disk.create(&names::segment(next))?;
        disk.sync()?;
        let mut tail = self.tail.lock();
        // After a failure, the next segment takes no write while this one exists.
        if let (Some(segment), None) = (&mut tail.segment, self.failure()) {
            segment.trim().inspect_err(|error| drop(self.fail(error)))?;
        }
        *number = next;
        let ended = tail.segment.replace(Writer::new(file, next).keeping_zeros_ahead());
        Ok((self.bytes(), length_of(ended)))
    }

    /// The length of all segments.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn note_trimmed(&self, bytes: u64) {
        self.bytes.fetch_sub(bytes, Relaxed);
    }

    /// Marks the end of the log, so that damage to its last write no longer looks torn.
    pub(crate) fn seal(&self) -> io::Result<()> {
        match &mut self.tail.lock().segment {
            Some(segment) if self.failure().is_none() => {
                segment.seal().and_then(|()| segment.sync())
            }
            _ => Ok(()),
        }
        .inspect_err(|error| drop(self.fail(error)))
    }

    /// Writes what is queued, seals the log and takes no more. Returns the last segment's length.
    pub(crate) fn close(&self) -> io::Result<Lengths> {
        self.flush();
        let sealed = self.seal();
        let ended = self.tail.lock().segment.take();
        sealed.map(|()| length_of(ended))
    }
}
