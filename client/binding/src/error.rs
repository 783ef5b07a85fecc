//! Errors, in the form that each language raises them from.

use std::fmt::{self, Display};
use std::time::Duration;

use bloomsmith_client::ErrorKind;

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// The SDK's error, or one of the same kinds from here.
#[derive(Clone, Debug)]
pub struct Error {
    /// As [`ErrorKind::as_str`] gives it, or `closed`.
    pub kind: &'static str,
    /// For people.
    pub message: String,
    /// The same call may succeed later.
    pub is_retryable: bool,
    /// The call may have changed something.
    pub is_uncertain: bool,
}

impl Error {
    /// A fault of the caller's, found before anything was sent.
    pub fn refusal(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind: kind.as_str(), message, is_retryable: false, is_uncertain: false }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::refusal(ErrorKind::InvalidRequest, message)
    }

    /// The program has closed `what`, and still uses it.
    pub fn closed(what: &str) -> Self {
        let message = format!("the {what} is closed");
        Self { kind: "closed", message, is_retryable: false, is_uncertain: false }
    }

    /// The task of a call has gone, since its client's runtime has.
    pub(crate) fn abandoned() -> Self {
        Self { is_uncertain: true, ..Self::closed("client") }
    }

    /// Says which argument or variable gave the value at fault.
    pub(crate) fn about(self, origin: &str) -> Self {
        Self { message: format!("{origin}: {}", self.message), ..self }
    }
}

impl From<bloomsmith_client::Error> for Error {
    fn from(error: bloomsmith_client::Error) -> Self {
        Self {
            kind: error.kind().as_str(),
            message: error.to_string(),
            is_retryable: error.is_retryable(),
            is_uncertain: error.is_uncertain(),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Gives up on `call` after its own `deadline`, if it has one. Other calls go on.
pub async fn within<T>(
    deadline: Option<Duration>,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(deadline) = deadline else { return call.await };
    let late = |_| Error {
        kind: ErrorKind::Timeout.as_str(),
        message: "no answer before the call's deadline".into(),
        is_retryable: true,
        is_uncertain: true,
    };
    tokio::time::timeout(deadline, call).await.map_err(late)?
}
