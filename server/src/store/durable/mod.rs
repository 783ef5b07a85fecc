//! The files of a data directory, which docs/storage.md specifies.

pub(crate) mod frames;
pub(crate) mod ledger;
pub(crate) mod log;
pub(crate) mod names;
pub(crate) mod note;
pub(crate) mod record;
