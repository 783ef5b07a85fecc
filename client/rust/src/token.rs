//! The bearer token. Nothing here quotes one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, process};

use tonic::codegen::http::HeaderValue;

use crate::tls::read_text;
use crate::{Error, ErrorKind, Result};

const BEARER_PREFIX: &str = "Bearer ";
/// The most that a server takes.
const MAX_TOKEN_BYTES: usize = 512;
const TOKEN_REREAD_PERIOD: Duration = Duration::from_secs(1);

/// The secret that gives a client its role. `Debug` and errors never show it.
pub struct Token {
    file: Option<Arc<PathBuf>>,
    first: HeaderValue,
    latest: Arc<Mutex<Reading>>,
    /// The process whose threads lock `latest`.
    owner: u32,
}

struct Reading {
    header: HeaderValue,
    at: Instant,
}

impl Token {
    /// A token that never changes. White space around it is dropped.
    pub fn new(token: impl AsRef<str>) -> Result<Self> {
        Ok(Self::with(header(token.as_ref().trim(), "the token")?, None))
    }

    /// The first token in a file.
    ///
    /// The client follows the file: it reads it again before a call, at most once a second, and
    /// whenever a server refuses the token. While the file is missing or holds no token, the last
    /// one stays in use.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let header = read(path)?;
        // A pipe can be read only once.
        let file_to_follow = path.is_file().then(|| Arc::new(path.to_owned()));
        Ok(Self::with(header, file_to_follow))
    }

    fn with(header: HeaderValue, file: Option<Arc<PathBuf>>) -> Self {
        let latest = Arc::new(Reading { header: header.clone(), at: Instant::now() }.into());
        Self { file, first: header, latest, owner: process::id() }
    }

    /// The value of `authorization`.
    pub(crate) fn header(&self) -> HeaderValue {
        self.no_older_than(TOKEN_REREAD_PERIOD).header.clone()
    }

    pub(crate) fn has_changed_from(&self, header: &HeaderValue) -> bool {
        self.no_older_than(Duration::ZERO).header != header
    }

    pub(crate) fn secret(&self) -> String {
        String::from_utf8_lossy(&self.header().as_bytes()[BEARER_PREFIX.len()..]).into_owned()
    }

    fn no_older_than(&self, age: Duration) -> MutexGuard<'_, Reading> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = &self.file
            && latest.at.elapsed() >= age
        {
            let header = read(file).unwrap_or_else(|_| latest.header.clone());
            *latest = Reading { header, at: Instant::now() };
        }
        latest
    }
}

impl Clone for Token {
    fn clone(&self) -> Self {
        let (file, first) = (self.file.clone(), self.first.clone());
        if self.owner == process::id() {
            return Self { file, first, latest: Arc::clone(&self.latest), owner: self.owner };
        }
        // After a fork, the lock may be held by a thread that this process does not have.
        let current = file.as_ref().and_then(|file| read(file).ok());
        Self::with(current.unwrap_or(first), file)
    }
}

fn read(path: &Path) -> Result<HeaderValue> {
    let text = read_text(path)?;
    let first = text.split_whitespace().next().unwrap_or_default();
    header(first, format_args!("the token in {}", path.display()))
}

fn header(token: &str, origin: impl fmt::Display) -> Result<HeaderValue> {
    let is_token = (1..=MAX_TOKEN_BYTES).contains(&token.len())
        && token.bytes().all(|it| it.is_ascii_graphic());
    let header = HeaderValue::try_from(format!("{BEARER_PREFIX}{token}")).ok().filter(|_| is_token);
    let mut header = header.ok_or_else(|| {
        let fault = match token {
            "" => "is empty".into(),
            _ => format!("is not one word of up to {MAX_TOKEN_BYTES} printable ASCII characters"),
        };
        Error::new(ErrorKind::InvalidToken, format!("{origin} {fault}"))
    })?;
    header.set_sensitive(true);
    Ok(header)
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("file", &self.file).finish_non_exhaustive()
    }
}
