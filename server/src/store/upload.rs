//! Turning a file that a caller has sent into a native one. Nothing later knows another format.

use std::sync::Arc;

use bloomsmith_filter::{Budget, FileReader, Origin};

use super::hashing::{HashedKeys, Keys};
use super::parts::Store;
use super::spool::Spool;
use crate::error::Result;
use crate::platform::Cursor;

/// What the caller says of a file.
#[derive(Clone)]
pub(crate) struct Upload {
    pub(crate) origin: Origin,
    /// Set if all that the file holds is to be bases, under a new native chain.
    pub(crate) own_chain: Option<OwnChain>,
    /// Keys that the file must have.
    pub(crate) expected: Option<Arc<dyn Keys>>,
}

/// What is not given follows from the file.
#[derive(Clone, Copy)]
pub(crate) struct OwnChain {
    pub(crate) capacity: Option<u64>,
    pub(crate) fp_rate: Option<f64>,
}

impl Upload {
    /// Whether the file needs nothing done to it.
    pub(crate) fn is_ready(&self) -> bool {
        self.origin == Origin::Native && self.expected.is_none()
    }

    /// Blocks.
    pub(crate) fn convert(&self, store: &Store, spool: Spool) -> Result<Spool> {
        let file = spool.open()?;
        let mut reader = FileReader::open(Cursor::new(&*file, 0), self.origin)?;
        // A dump can unpack to far more than its length.
        Budget::new(store.resources.budget.limit()).reserve(reader.header().memory_bytes())?;
        if let Some(OwnChain { capacity, fp_rate }) = self.own_chain {
            reader.stack_under(capacity, fp_rate)?;
        }
        if let Some(keys) = &self.expected {
            let mut hashed = HashedKeys::default();
            hashed.get_or_hash(&**keys, reader.header().spec().hasher())?;
            reader.check_has(keys.count(), |hasher| hashed.get_or_hash(&**keys, hasher))?;
        }
        if self.origin == Origin::Native {
            return Ok(spool);
        }
        let mut native = store.preparer.new_spool_for(reader.header())?;
        reader.write_native(&mut native)?;
        Ok(native)
    }
}
