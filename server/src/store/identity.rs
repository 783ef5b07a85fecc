//! Whose disk this is, and how far its catalog has followed the cluster.

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3;

use super::Store;
use super::manifest::Event;
use crate::error::Result;

/// Who this disk is. It is stored with the keys, so a disk that loses them is someone else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub replica: u64,
    pub cluster: Option<Uuid>,
    /// Its filters are to be those of a new cluster, so it joins no other.
    pub is_founder: bool,
    /// The cluster that its filters are from, after it has left that under another id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_cluster: Option<Uuid>,
    /// How far its catalog had followed that cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_version: Option<u64>,
}

/// How far the catalog has followed the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreed {
    pub version: u64,
    /// Whatever else was agreed, which means nothing to the store.
    pub state: serde_json::Value,
}

impl Store {
    pub fn identity(&self) -> Option<Identity> {
        self.manifest.read().identity
    }

    /// None also forgets what was agreed. Blocks.
    pub(crate) fn set_identity(&self, identity: Option<Identity>) -> Result<()> {
        self.record(Vec::new(), |_| Event::Identity(identity))
    }

    /// Forgets what was agreed and takes `identity`, in one write. Blocks.
    pub(crate) fn start_over(&self, identity: Identity) -> Result<()> {
        let events = vec![Event::Identity(None), Event::Identity(Some(identity))];
        self.record(Vec::new(), |_| Event::Batch(events))
    }

    /// The version, with a digest of its catalog. `known` is an earlier result.
    pub(crate) fn catalog_digest(&self, known: Option<(u64, u64)>) -> (u64, u64) {
        let manifest = self.manifest.read();
        let version = manifest.agreed.as_ref().map_or(0, |agreed| agreed.version);
        known.filter(|known| known.0 == version).unwrap_or_else(|| {
            let mut digest = Xxh3::new();
            for (name, record) in manifest.catalog.list("", "") {
                digest.update(name.as_str().as_bytes());
                digest.update(record.uid.as_bytes());
            }
            (version, digest.digest())
        })
    }

    /// Makes this replica one of `cluster`, unless it is of one already or is a founder. Blocks.
    pub(crate) fn join(&self, cluster: Uuid) -> Result<()> {
        let _turn = self.changing.lock();
        match self.identity().filter(|it| it.cluster.is_none() && !it.is_founder) {
            Some(free) => self.set_identity(Some(Identity { cluster: Some(cluster), ..free })),
            None => Ok(()),
        }
    }

    pub(crate) fn agreed(&self) -> Option<Agreed> {
        self.manifest.read().agreed.clone()
    }

    /// Never behind what a lookup that came before it found.
    pub(crate) fn version(&self) -> u64 {
        self.manifest.read().agreed.as_ref().map_or(0, |agreed| agreed.version)
    }
}
