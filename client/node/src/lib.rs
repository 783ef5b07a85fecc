//! The native part of the Node library. `lib/native.ts` declares its classes.
//!
//! A method that waits starts a job and returns the job's number. The outcomes of all jobs go to
//! one JavaScript function, which costs far less than a native promise for each.
//!
//! `close` frees what an object holds without waiting for the garbage collector, and leaves an
//! error in its place.

mod bridge;
mod client;
mod files;
mod following;
mod jobs;
mod outcome;
mod packed_keys;
mod pipeline;
mod search;
