//! Getting a replica's changes to whichever replica is the writer: `router` picks the way,
//! `forwarder` is the sending end of `WriterService`, and `writer_rpc` the receiving end.
//! `packer` joins small imports.

mod forwarder;
mod packer;
mod router;
mod sequence;
pub(crate) mod wire_forms;
mod writer_rpc;

pub(crate) use packer::{Packer, SmallImport};
pub(crate) use router::Router;
pub(crate) use sequence::Sequence;
pub(crate) use writer_rpc::writer_rpc;
