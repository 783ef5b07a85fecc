//! The key log, with group commit: whatever arrives during one sync goes out in the next.
//!
//! Adds append to the `pending` group, and get its ticket. One task takes that group, writes it as
//! one frame, syncs it, and resolves the ticket. Adds need only `pending`, which is never held
//! during I/O. `tail` is held during I/O, and is taken first.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, SetOnce};

use super::frames::{Frame, FrameWriter};
use super::names;
use super::write_timer::WriteTimer;
use crate::error::{Error, Result};
use crate::platform::Disk;

/// Adds wait while this much is waiting for the disk.
const MAX_PENDING_BYTES: usize = 8 << 20;

/// For some segments, the bytes that are known to be on disk.
pub(crate) type SegmentLengths = BTreeMap<u64, u64>;

/// Resolves when a record is on disk, or cannot be.
#[derive(Clone, Default)]
pub struct Ticket(Arc<SetOnce<Result<(), String>>>);

impl Ticket {
    pub async fn durable(&self) -> Result<()> {
        self.0.wait().await.clone().map_err(storage_error)
    }

    /// The outcome, after a [`KeyLog::flush`] that began once this was issued.
    pub(crate) fn outcome(&self) -> Result<()> {
        debug_assert!(self.0.get().is_some(), "a flush resolves every earlier ticket");
        let outcome = self.0.get().cloned().unwrap_or_else(|| Err("not flushed".into()));
        outcome.map_err(storage_error)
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
    /// Someone has its ticket, though perhaps with no record.
    is_awaited: bool,
}

#[derive(Default)]
struct Tail {
    /// None until the first rotation.
    segment: Option<FrameWriter>,
    /// The frame that is not being filled. The two swap, so that neither is allocated again.
    spare: Frame,
}

fn length_of(segment: Option<FrameWriter>) -> SegmentLengths {
    segment.into_iter().map(|segment| (segment.number(), segment.length())).collect()
}

pub(crate) struct KeyLog {
    pending: Mutex<Group>,
    tail: Mutex<Tail>,
    /// Set by a failed write. Nothing more is written until a checkpoint has replaced the log.
    failure: RwLock<Option<String>>,
    bytes: AtomicU64,
    has_work: Notify,
    timer: WriteTimer,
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
            timer: WriteTimer::default(),
        }
    }

    /// Queues what `encode` appends. The ticket also covers all that was queued before.
    pub(crate) fn append(&self, encode: impl FnOnce(&mut Vec<u8>)) -> Ticket {
        let mut pending = self.pending.lock();
        encode(pending.frame.tail());
        if !pending.is_awaited {
            pending.is_awaited = true;
            self.has_work.notify_one();
        }
        pending.ticket.clone()
    }

    pub(crate) fn pending_bytes(&self) -> u64 {
        self.pending.lock().frame.payload_bytes() as u64
    }

    /// The back-pressure of a slow disk.
    pub(crate) async fn wait_while_crowded(&self) {
        let crowded = || {
            let pending = self.pending.lock();
            (pending.frame.payload_bytes() >= MAX_PENDING_BYTES).then(|| pending.ticket.clone())
        };
        while let Some(ticket) = crowded() {
            ticket.0.wait().await;
        }
    }

    /// Resolves when there may be something to flush.
    pub(crate) async fn wait_for_work(&self) {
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
        let resolved = group.ticket.0.set(outcome);
        debug_assert!(resolved.is_ok(), "only one flush takes a group");
        group.frame.clear();
        *spare = group.frame;
        true
    }

    fn write(&self, segment: &mut FrameWriter, frame: &mut Frame) -> Result<(), String> {
        let before = segment.length();
        if let Err(error) = self.timer.time(|| segment.append(frame)) {
            self.fail(&error);
            return Err(error.to_string());
        }
        self.bytes.fetch_add(segment.length() - before, Relaxed);
        Ok(())
    }

    /// Refuses all writes until [`resume`](Self::resume).
    pub(crate) fn fail(&self, error: &dyn std::error::Error) {
        tracing::error!("refusing writes, because the log cannot be written: {error}");
        *self.failure.write() = Some(error.to_string());
    }

    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.read().clone()
    }

    /// How long the write in progress has taken.
    pub(crate) fn write_time(&self) -> Duration {
        self.timer.elapsed()
    }

    pub(crate) fn resume(&self) {
        *self.failure.write() = None;
    }

    /// Goes on in an empty segment, whose `number` it updates, and returns the length of all
    /// before it, and that of any that it ended.
    pub(crate) fn rotate(
        &self,
        disk: &dyn Disk,
        number: &mut u64,
    ) -> io::Result<(u64, SegmentLengths)> {
        let tail = self.tail.lock();
        if tail.segment.as_ref().is_some_and(FrameWriter::is_untouched) {
            return Ok((self.bytes(), SegmentLengths::new()));
        }
        drop(tail);
        // Without the lock, so that adds go on in the old segment while the directory is synced.
        let next = number.checked_add(1).ok_or(io::ErrorKind::InvalidData)?;
        let file = disk.create(&names::segment(next))?;
        disk.sync()?;
        let mut tail = self.tail.lock();
        // After a failure, the next segment takes no write while this one exists.
        if let (Some(segment), None) = (&mut tail.segment, self.failure()) {
            segment.trim().inspect_err(|error| self.fail(error))?;
        }
        *number = next;
        let ended = tail.segment.replace(FrameWriter::new(file, next).keeping_zeros_ahead());
        Ok((self.bytes(), length_of(ended)))
    }

    /// The length of all segments.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// A checkpoint has replaced segments of this length.
    pub(crate) fn note_trimmed(&self, bytes: u64) {
        let before = self.bytes.fetch_sub(bytes, Relaxed);
        debug_assert!(bytes <= before, "only bytes that the log has can be trimmed");
    }

    /// Marks the end of the log, so that damage to its last write no longer looks torn.
    pub(crate) fn seal(&self) -> io::Result<()> {
        let mut tail = self.tail.lock();
        let Some(segment) = &mut tail.segment else { return Ok(()) };
        if self.failure().is_some() {
            return Ok(());
        }
        let sealed = segment.seal().and_then(|()| segment.sync());
        sealed.inspect_err(|error| self.fail(error))
    }

    /// Writes what is queued, seals the log and takes no more. Returns the last segment's length.
    pub(crate) fn close(&self) -> io::Result<SegmentLengths> {
        self.flush();
        let sealed = self.seal();
        let ended = self.tail.lock().segment.take();
        sealed.map(|()| length_of(ended))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::Platform;

    #[test]
    fn records_share_a_frame_until_it_is_flushed_and_a_failure_refuses_all_until_it_ends() {
        let directory = tempfile::tempdir().unwrap();
        let disk = Platform::system(directory.path()).unwrap().disk;
        let log = KeyLog::new(0);
        log.rotate(&*disk, &mut 0).unwrap();
        let append = || log.append(|frame| frame.push(1));

        let tickets = [append(), append()];
        assert!(log.flush() && !log.flush());
        assert!(tickets.iter().all(|ticket| ticket.outcome().is_ok()));
        assert_eq!(log.bytes(), 4096);

        log.fail(&io::Error::other("the disk is gone"));
        let refused = append();
        log.flush();
        assert!(refused.outcome().unwrap_err().to_string().contains("the disk is gone"));
        assert_eq!(log.bytes(), 4096);

        log.resume();
        let accepted = append();
        log.flush();
        assert!(accepted.outcome().is_ok());
    }
}
