//! The filter crate through its public interface. All keys are seeded, so apart from the order of
//! threads every run is the same. `--nocapture` prints the figures that docs/filters.md quotes.

#![cfg(test)]

mod budget;
mod concurrency;
mod damaged_files;
mod files;
mod fuzz;
mod gentle;
mod growth;
mod guava;
mod known_answers;
mod merge;
mod parts;
mod patches;
mod rate;
mod redis;
mod redis_scan;
mod replay;
mod sizing;
mod spark;
mod stack;
mod stack_laws;
mod stack_limits;
mod stack_windows;
mod stacked_files;
mod support;
mod union_laws;
mod window;
