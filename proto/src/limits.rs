//! The limits that the contract states.

/// The largest message that the server takes. It is gRPC's default, so stock clients agree.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// The most keys in one batch.
pub const MAX_BATCH_KEYS: usize = 250_000;

/// The longest key.
pub const MAX_KEY_BYTES: usize = 1 << 20;

/// The longest filter name.
pub const MAX_NAME_BYTES: usize = 200;

/// A cluster imports files of up to this size together. It is about 13,000 keys at 1%, and adding
/// more than those takes longer than an import by itself does.
pub const MAX_PACKED_FILE_BYTES: usize = 16 << 10;

/// The most filters that one search asks.
pub const MAX_SEARCH_FILTERS: usize = 10_000;

/// The most pairs of a key and a filter in one search. The reply then fits a message.
pub const MAX_SEARCH_PAIRS: usize = 10_000_000;

/// The most keys that an import can be told to expect.
pub const MAX_EXPECTED_KEYS: usize = 1000;
