//! The native part of the Node library. `lib/native.ts` declares its classes.
//!
//! A method that waits starts a job and returns the job's number. The outcomes of all jobs go to
//! one JavaScript function, which costs far less than a native promise for each.

mod bridge;
mod client;
mod files;
mod jobs;
mod outcome;
mod packed_keys;
mod pipeline;
