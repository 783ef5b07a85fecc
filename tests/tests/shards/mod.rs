//! Filters whose parts are on several groups of real servers.

mod changes;
mod keys;
mod lists;
mod outages;
mod security;
mod streams;
pub mod support;
mod tenants;
mod transfers;
