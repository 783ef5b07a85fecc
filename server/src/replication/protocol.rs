//! The version of what replicas send each other, and the forms that several messages share.

use bloomsmith_filter::KeyHash;
use bloomsmith_proto::replica as wire;
use bytes::Bytes;
use tonic::{Request, Status};

use super::Term;
use crate::store::Uid;

/// Raise it with any change to a message or its meaning that an earlier release would misread.
pub(super) const PROTOCOL: u32 = 2;
pub(super) const PROTOCOL_HEADER: &str = "bloomsmith-protocol";

/// The protocol of a replica that names none.
pub(super) const FIRST_PROTOCOL: u32 = 1;

/// Refuses the calls of a replica with another protocol.
pub(crate) fn check_protocol(request: Request<()>) -> Result<Request<()>, Status> {
    let named = request.metadata().get(PROTOCOL_HEADER).and_then(|it| it.to_str().ok());
    match named.and_then(|text| text.parse().ok()).unwrap_or(FIRST_PROTOCOL) {
        PROTOCOL => Ok(request),
        callers => Err(Status::failed_precondition(mismatch(PROTOCOL, callers))),
    }
}

/// For the log and the status of the calling replica.
pub(super) fn mismatch(called: u32, caller: u32) -> String {
    format!(
        "it runs a release with replica protocol {called}, and this one has protocol {caller}; \
         they cannot work together, so run one release on all replicas"
    )
}

pub(crate) fn uid_bytes(uid: Uid) -> Bytes {
    uid.as_bytes().to_vec().into()
}

pub(crate) fn hash_bytes(hashes: &[KeyHash]) -> Bytes {
    let mut bytes = Vec::new();
    KeyHash::write_all(hashes, &mut bytes);
    bytes.into()
}

impl From<Term> for wire::Term {
    fn from(Term { number, writer }: Term) -> Self {
        Self { number, writer }
    }
}

impl From<wire::Term> for Term {
    fn from(wire::Term { number, writer }: wire::Term) -> Self {
        Self { number, writer }
    }
}
