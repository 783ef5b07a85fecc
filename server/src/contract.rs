//! What the server's core takes from the contract. None of it is a message: only `grpc` and the
//! calls between replicas know those.

pub(crate) use bloomsmith_proto::limits::{
    MAX_BATCH_KEYS, MAX_EXPECTED_KEYS, MAX_KEY_BYTES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES,
    MAX_PACKED_FILE_BYTES, MAX_SEARCH_FILTERS, MAX_SEARCH_PAIRS,
};
pub(crate) use bloomsmith_proto::subscription::Subject as SubscriptionSubject;
pub(crate) use bloomsmith_proto::{ErrorReason, bitmap};
