//! The files of a data directory, which docs/storage.md specifies.

pub(crate) mod frames;
pub(crate) mod key_log;
pub(crate) mod ledger;
pub(crate) mod log_record;
pub(crate) mod names;
pub(crate) mod note;
mod write_timer;
