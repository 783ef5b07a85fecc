//! Telling one failure from another.

use bloomsmith_client::ErrorKind;

/// The arguments are wrong on any server, whatever it holds.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongUsage(pub String);

/// The command did its job, and some keys had another answer than `--expect` gave.
#[derive(Debug, thiserror::Error)]
#[error("{0} did not have the expected answer")]
pub struct UnexpectedAnswers(pub String);

/// None for an error that did not come from the SDK.
pub fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref().map(bloomsmith_client::Error::kind)
}

pub fn exit_status(error: &anyhow::Error) -> u8 {
    use ErrorKind::{InvalidAddress, InvalidName, InvalidRequest, InvalidSpec};
    let is_invalid =
        matches!(kind_of(error), Some(InvalidAddress | InvalidName | InvalidRequest | InvalidSpec));
    if is_invalid || error.is::<WrongUsage>() {
        // The status that clap exits with, too.
        2
    } else if error.is::<UnexpectedAnswers>() {
        3
    } else {
        1
    }
}
