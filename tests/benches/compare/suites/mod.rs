//! A module for each suite. Each measures into `Samples`, and prints them through `report`.

pub mod calls;
pub mod growth;
pub mod guava;
pub mod kernel;
pub mod large;
pub mod rate;
pub mod replicas;
pub mod stream;

mod crates;
mod restart;
