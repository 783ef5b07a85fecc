//! A module for each suite. Each measures into `Samples`, and prints them through `report`.

pub mod backup;
pub mod calls;
pub mod cli;
pub mod copies;
pub mod growth;
pub mod guava;
pub mod imports;
pub mod kernel;
pub mod languages;
pub mod large;
pub mod matrix;
pub mod rate;
pub mod records;
pub mod regions;
pub mod replicas;
pub mod scale;
pub mod search;
pub mod shards;
pub mod stream;
pub mod tenants;
pub mod unary;

mod crates;
mod latency;
mod restart;
