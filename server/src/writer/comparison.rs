//! The taker's side of a comparison. What differs goes to a sparse file, so that nothing changes until
//! all of it has come.

use std::io::Write;
use std::sync::Arc;

use bloomsmith_filter::{Header, LayerBits, Leaves, Pairing, Patch, SparseEncoder};

use crate::catalog::Uid;
use crate::error::Result;
use crate::store::{Spool, Store};

/// The file is written in pieces of at least this size.
const WRITE_BYTES: usize = 1 << 20;

pub(super) struct Comparison {
    store: Arc<Store>,
    /// The filter is not held, so that a clear frees its memory however slow the giver is.
    target: Uid,
    pub(super) pairing: Arc<Pairing>,
    encoder: SparseEncoder,
    spool: Spool,
}

impl Comparison {
    /// `header` is the file's, and has the giver's layers under any names.
    pub(super) async fn begin(
        store: &Arc<Store>,
        target: Uid,
        pairing: Arc<Pairing>,
        header: &Header,
    ) -> Result<Self> {
        let spool = store.blocking(|store| store.manifest.new_spool()).await?;
        let encoder = SparseEncoder::new(header);
        Ok(Self { store: Arc::clone(store), target, pairing, encoder, spool })
    }

    /// If the target is gone it finds no difference, and the merge is then refused for the uid.
    pub(super) async fn answer(&self, first: usize, digests: Vec<u64>) -> Result<Vec<Leaves>> {
        let (target, pairing) = (self.target, Arc::clone(&self.pairing));
        let compare = move |store: &Store| {
            let Some(entry) = store.filters.by_uid(target) else { return Ok(Vec::new()) };
            Ok(pairing.digest_differing_leaves(entry.filter.replication(), first, &digests))
        };
        self.store.blocking(compare).await
    }

    pub(super) async fn take(mut self, patches: Vec<(usize, Patch)>) -> Result<Self> {
        patches.iter().try_for_each(|(layer, patch)| self.encoder.push(*layer, patch))?;
        if self.encoder.ready_bytes() < WRITE_BYTES {
            return Ok(self);
        }
        let store = Arc::clone(&self.store);
        let write = move |_: &Store| {
            self.spool.write_all(&self.encoder.take())?;
            Ok(self)
        };
        store.blocking(write).await
    }

    /// In place of patches: bits in any order, for layers as the target names them.
    pub(super) async fn take_bits(mut self, all: Arc<[LayerBits]>) -> Result<Self> {
        let store = Arc::clone(&self.store);
        let encode = move |_: &Store| {
            // A layer that the giver no longer lists has expired.
            let placed = all.iter().filter_map(|it| Some((self.pairing.position(&it.layer)?, it)));
            let mut placed: Vec<_> = placed.collect();
            placed.sort_by_key(|(position, _)| *position);
            for (position, LayerBits { bits, .. }) in placed {
                self.encoder.push_bits(position, bits.clone())?;
            }
            Ok(self)
        };
        store.blocking(encode).await
    }

    pub(super) async fn finish(self) -> Result<Spool> {
        let Self { store, encoder, mut spool, .. } = self;
        let write = move |_: &Store| {
            spool.write_all(&encoder.finish())?;
            Ok(spool)
        };
        store.blocking(write).await
    }
}
