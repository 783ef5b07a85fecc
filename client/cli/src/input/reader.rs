//! What the formats have in common.

use super::batcher::Batcher;
use super::fault::Fault;

/// Finds the keys of one file.
pub trait KeyReader {
    /// Reads once, and pushes each key that this completes. False at the end of the input.
    fn read(&mut self, batcher: &mut Batcher) -> Result<bool, Fault>;

    /// The number of the line being read, which after a fault is the faulty one.
    fn line(&self) -> u64;

    /// The first line that is allowed but may be a mistake, and words that follow its number.
    fn doubt(&self) -> Option<(u64, &'static str)> {
        None
    }
}
