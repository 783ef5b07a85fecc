//! Policies, expiry, templates and reserved memory, through the SDK.

mod bases;
mod expiry;
mod missed_renewals;
mod neighbours;
mod policies;
mod replicas;
mod reservations;
pub mod support;
mod templates;
