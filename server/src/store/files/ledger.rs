//! A small state that lasts: a file of one JSON snapshot, then the events since.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Serialize, de::DeserializeOwned};

use super::frames::{self, Found, Frame, FrameWriter};
use super::write_timer::WriteTimer;
use crate::platform::Disk;

/// The file is rewritten when its events outweigh its snapshot by this much.
const SLACK_BYTES: u64 = 1 << 20;

pub(crate) trait LedgerState: Serialize + DeserializeOwned {
    type Event: Serialize + DeserializeOwned;
    type Effect;

    /// The same for the same state and event, always.
    fn apply(&mut self, event: Self::Event) -> Self::Effect;

    /// Whether adds alone have caused `event`. It is then kept as their keys are, with one sync.
    fn is_for_adds(_event: &Self::Event) -> bool {
        false
    }
}

/// Why a file of frames cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("{} is damaged at byte {offset}", path.display())]
    Damaged { path: PathBuf, offset: u64 },
    #[error(
        "{} has format version {found}, but this release reads only up to version {}; run the \
         release that wrote it, or a later one",
        path.display(),
        frames::VERSION
    )]
    UnknownVersion { path: PathBuf, found: u32 },
    /// Its checksum is right, so it is as it was written.
    #[error(
        "{} holds something that this release does not know ({what}); run the release that wrote \
         it, or a later one",
        path.display()
    )]
    UnknownContent { path: PathBuf, what: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct Ledger<S> {
    disk: Arc<dyn Disk>,
    name: &'static str,
    /// None after a failed write, until it is rewritten. Held through a commit, so that events are
    /// applied in the order in which they are stored. Taken before `state`.
    file: Mutex<Option<OpenFile>>,
    failure: RwLock<Option<String>>,
    state: RwLock<S>,
    timer: WriteTimer,
}

struct OpenFile {
    writer: FrameWriter,
    snapshot_bytes: u64,
}

/// The state in the file `name`, or `None` if there is no such file.
pub(crate) fn read<S: LedgerState>(disk: &dyn Disk, name: &str) -> Result<Option<S>, Unreadable> {
    let file = match disk.open(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    if let Some(found) = frames::other_version(&*file, 0)? {
        return Err(Unreadable::UnknownVersion { path: disk.path(name), found });
    }
    let damaged = |offset| Unreadable::Damaged { path: disk.path(name), offset };
    let unknown = |error: serde_json::Error| Unreadable::UnknownContent {
        path: disk.path(name),
        what: error.to_string(),
    };
    let mut state = None::<S>;
    let mut first_bad = None;
    frames::scan(&*file, 0, |offset, found| {
        if let Some(first_bad) = first_bad {
            // A frame was begun after the bad one, so that one had been synced, and is not torn.
            return match found {
                Found::BadHeader => Ok(()),
                Found::Sound(_) | Found::BadPayload(_) => Err(damaged(first_bad)),
            };
        }
        match (found, &mut state) {
            (Found::BadHeader | Found::BadPayload(_), _) => first_bad = Some(offset),
            // A seal.
            (Found::Sound([]), _) => {}
            (Found::Sound(snapshot), None) => {
                state = Some(serde_json::from_slice(snapshot).map_err(unknown)?);
            }
            (Found::Sound(event), Some(state)) => {
                state.apply(serde_json::from_slice(event).map_err(unknown)?);
            }
        }
        Ok(())
    })?;
    // The snapshot was synced before the file got its name, so it cannot be torn.
    state.map(Some).ok_or_else(|| damaged(0))
}

impl<S: LedgerState> Ledger<S> {
    /// Writes nothing yet: the first commit replaces any file of that name.
    pub(crate) fn new(disk: Arc<dyn Disk>, name: &'static str, state: S) -> Self {
        Self {
            disk,
            name,
            file: Mutex::new(None),
            failure: RwLock::new(None),
            state: state.into(),
            timer: WriteTimer::default(),
        }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, S> {
        self.state.read()
    }

    /// Stores `event`, then applies it. After an error it is not applied, but it may be on disk
    /// until the next commit or [`save`](Self::save) succeeds.
    pub(crate) fn commit(&self, event: S::Event) -> io::Result<S::Effect> {
        let mut file = self.file.lock();
        let appended = self.timer.time(|| self.append(file.take(), &event));
        *file = Some(self.noting_failure(appended)?);
        Ok(self.state.write().apply(event))
    }

    /// Why the file may differ from the state, if it may.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.read().clone()
    }

    /// How long the commit in progress has taken.
    pub(crate) fn write_time(&self) -> Duration {
        self.timer.elapsed()
    }

    /// Makes the file equal to the state, if it may not be.
    pub(crate) fn save(&self) -> io::Result<()> {
        let mut file = self.file.lock();
        if file.is_none() {
            *file = Some(self.noting_failure(self.rewrite())?);
        }
        Ok(())
    }

    /// Writes the file anew if it has changed on the disk.
    pub(crate) fn scrub(&self) -> io::Result<()> {
        let mut file = self.file.lock();
        let Some(length) = file.as_ref().map(|open| open.writer.length()) else { return Ok(()) };
        if !self.disk.open(self.name).is_ok_and(|file| frames::is_sound(&*file, 0, length)) {
            tracing::error!(
                "{} is damaged, and is written anew",
                self.disk.path(self.name).display()
            );
            *file = None;
            *file = Some(self.noting_failure(self.rewrite())?);
        }
        Ok(())
    }

    /// Leaves a lone snapshot, so that a file that is cut short no longer looks torn.
    pub(crate) fn close(&self) -> io::Result<()> {
        *self.file.lock() = None;
        self.save()
    }

    fn append(&self, file: Option<OpenFile>, event: &S::Event) -> io::Result<OpenFile> {
        let mut file = match file {
            Some(file) if file.writer.length() < file.snapshot_bytes * 2 + SLACK_BYTES => file,
            _ => self.rewrite()?,
        };
        file.writer.append(&mut json(event)?)?;
        file.writer.seal()?;
        if !S::is_for_adds(event) {
            // Or after a power cut, damage to this event would pass for a torn write.
            file.writer.sync()?;
        }
        Ok(file)
    }

    fn rewrite(&self) -> io::Result<OpenFile> {
        let snapshot = json(&*self.state.read())?;
        let writer = replace(&*self.disk, self.name, snapshot)?.keeping_zeros_ahead();
        Ok(OpenFile { snapshot_bytes: writer.length(), writer })
    }

    fn noting_failure<T>(&self, outcome: io::Result<T>) -> io::Result<T> {
        *self.failure.write() = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }
}

/// Puts a file of one frame in the place of `name`.
pub(super) fn replace(disk: &dyn Disk, name: &str, mut frame: Frame) -> io::Result<FrameWriter> {
    let draft = format!("{name}.new");
    let mut writer = FrameWriter::new(disk.create(&draft)?, 0);
    writer.append(&mut frame)?;
    disk.rename(&draft, name)?;
    disk.sync()?;
    Ok(writer)
}

pub(super) fn json(value: &impl Serialize) -> io::Result<Frame> {
    let mut frame = Frame::default();
    serde_json::to_writer(frame.tail(), value)?;
    Ok(frame)
}
