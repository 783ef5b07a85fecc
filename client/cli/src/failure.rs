//! Telling one failure from another.

use bloomsmith_client::ErrorKind;

/// None for an error that did not come from the SDK.
pub fn kind_of(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref().map(bloomsmith_client::Error::kind)
}
