//! Policies, expiry, templates and reserved memory, through the SDK.

mod expiry;
mod policies;
mod replicas;
mod reservations;
mod support;
mod templates;
