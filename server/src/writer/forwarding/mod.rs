//! `WriterService`: both ends of a change's way from another replica to the writer.

mod forwarder;
mod service;
pub(crate) mod wire_forms;

pub(super) use forwarder::{Forwarder, RemoteSequence};
pub(crate) use service::service;
