//! `bloomsmith._native`, on which the Python package is built. `_native.pyi` has its types.
//!
//! Nothing here runs a program's own iterators or callbacks. At exit Python kills a daemon thread
//! wherever it next asks for the interpreter, and doing so beneath a Rust frame aborts the process.

mod call;
mod client;
mod copy;
mod engine;
mod error;
mod filter;
mod keys;
mod locks;
mod port;
mod process_local;
mod search;
mod transfers;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        call::Call,
        client::Client,
        copy::LiveCopy,
        filter::Filter,
        keys::{KeyBuffer, decode},
        port::{Port, Ticket},
        search::Searcher,
        transfers::{Download, Follower, Pipeline, Upload},
    };
}
