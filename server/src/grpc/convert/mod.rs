//! Between the contract's messages and the service's types. Each function is named for what it makes.

pub(super) mod batches;
pub(super) mod enums;
pub(super) mod policy;
pub(super) mod spec;
pub(super) mod transfers;
