//! Counting a call until its replies have left. HTTP/2 takes a whole reply as soon as one byte of
//! it may be sent, and keeps the rest for as long as the client does not read.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;
use tonic::body::Body;

use super::{Admission, Lease};

/// Small replies are gathered into frames of up to this size, and a bitmap is always small.
const SMALL_FRAME_BYTES: usize = 64 << 10;

/// Dropped when the last of its bytes has been written.
struct Unsent {
    bytes: Bytes,
    _place: Arc<OwnedSemaphorePermit>,
    _lease: Lease,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `body`, holding its call's `place`. With `admission`, large replies count as bytes in flight.
pub(super) fn counted(
    body: Body,
    place: OwnedSemaphorePermit,
    admission: Option<Admission>,
) -> Body {
    let place = Arc::new(place);
    let count = move |bytes: Bytes| match &admission {
        Some(Admission { allowances, hang_up, .. }) if bytes.len() > SMALL_FRAME_BYTES => {
            let lease = allowances.queries.large.overdraw(bytes.len() as u32, hang_up);
            lease.wait_for_client();
            Bytes::from_owner(Unsent { bytes, _place: Arc::clone(&place), _lease: lease })
        }
        _ => bytes,
    };
    Body::new(body.map_frame(move |frame| frame.map_data(&count)))
}
