//! Whose disk this is, and how far its catalog has followed the cluster.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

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
