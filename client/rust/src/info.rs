//! What a filter holds.

use std::fmt;
use std::time::{Duration, SystemTime};

use bloomsmith_proto as wire;

use crate::{Error, Policy, Result, Spec};

/// A filter and how full it is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FilterInfo {
    /// The filter's name.
    pub name: String,
    /// Identifies the filter's bits. A rename keeps it, and a clear replaces it.
    pub uid: String,
    /// The spec, with its defaults filled in.
    pub spec: Spec,
    /// The rules that it lives by.
    pub policy: Policy,
    /// When it was created, unless a release made it that did not record that.
    pub created_at: Option<SystemTime>,
    /// When it was last added to, merged into or cleared, or else created.
    pub written_at: Option<SystemTime>,
    /// When it will expire, unless an add or an update puts that off.
    pub expires_at: Option<SystemTime>,
    /// Memory that the bits take.
    pub size_bytes: u64,
    /// Memory that is kept for it beyond that: for the slots of a window.
    pub reserved_bytes: u64,
    /// Distinct keys, estimated from the bits.
    pub estimated_count: u64,
    /// The chance that a key never added is reported present, as of now.
    pub estimated_fp_rate: f64,
    /// The current rate is clearly above the spec's.
    pub over_capacity: bool,
    /// Set by [`Filter::info_with_digest`](crate::Filter::info_with_digest).
    pub digest: Option<Digest>,
    /// How many shards it is spread over, or 1. Its layers and bases are those of one part after
    /// another.
    pub part_count: u32,
    /// The bit arrays that take its adds, oldest first. Growth and windows make several.
    pub layers: Vec<LayerInfo>,
    /// What has been stacked on it or imported. Its size, count and rate include these.
    pub bases: Vec<BaseInfo>,
    /// Why the filter may have lost keys. Only [`Client::list`](crate::Client::list) describes
    /// such a filter.
    pub damage: Option<String>,
}

/// One bit array of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LayerInfo {
    /// Its size in bits.
    pub bits: u64,
    /// How many bits a key sets in it.
    pub hashes: u32,
    /// How many of its bits are set.
    pub set_bits: u64,
}

/// Bits that came from another filter, and keep that filter's hash and sizes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BaseInfo {
    /// How keys become its bits, such as `native`, `redisbloom` or `spark-v2`.
    pub scheme: String,
    /// The uid of the filter that it came from, unless it came from a file.
    pub source_uid: Option<String>,
    /// The window by which its keys expire.
    pub window: Option<Duration>,
    /// Memory that its bits take.
    pub size_bytes: u64,
    /// Its distinct keys, estimated from the bits.
    pub estimated_count: u64,
    /// Its own false-positive rate.
    pub estimated_fp_rate: f64,
}

impl From<wire::BaseInfo> for BaseInfo {
    fn from(base: wire::BaseInfo) -> Self {
        Self {
            scheme: base.scheme,
            source_uid: Some(base.source_uid).filter(|uid| !uid.is_empty()),
            window: base.window.and_then(|window| window.try_into().ok()),
            size_bytes: base.size_bytes,
            estimated_count: base.estimated_count,
            estimated_fp_rate: base.estimated_fp_rate,
        }
    }
}

/// A fingerprint of a filter's bits, whatever its name and uid. It displays as hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 16]);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({self})")
    }
}

impl FilterInfo {
    pub(crate) fn from_wire(info: Option<wire::FilterInfo>) -> Result<Self> {
        info.ok_or_else(|| Error::bad_reply("has no filter"))?.try_into()
    }
}

impl TryFrom<wire::FilterInfo> for FilterInfo {
    type Error = Error;

    fn try_from(info: wire::FilterInfo) -> Result<Self> {
        let layer =
            |wire::LayerInfo { bits, hashes, set_bits }| LayerInfo { bits, hashes, set_bits };
        let time = |time: Option<prost_types::Timestamp>| time?.try_into().ok();
        Ok(Self {
            name: info.name,
            uid: info.uid,
            spec: info.spec.ok_or_else(|| Error::bad_reply("has no spec"))?.into(),
            policy: info.policy.unwrap_or_default().into(),
            created_at: time(info.create_time),
            written_at: time(info.write_time),
            expires_at: time(info.expire_time),
            size_bytes: info.size_bytes,
            reserved_bytes: info.reserved_bytes,
            estimated_count: info.estimated_count,
            estimated_fp_rate: info.estimated_fp_rate,
            over_capacity: info.over_capacity,
            digest: info.digest[..].try_into().ok().map(Digest),
            damage: Some(info.damage).filter(|damage| !damage.is_empty()),
            // A release without shards does not say.
            part_count: info.part_count.max(1),
            layers: info.layers.into_iter().map(layer).collect(),
            bases: info.bases.into_iter().map(BaseInfo::from).collect(),
        })
    }
}

/// What [`Filter::create`](crate::Filter::create) did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Created {
    /// The filter.
    pub info: FilterInfo,
    /// False if it was already there, which after a retry may be the work of the first try.
    pub is_new: bool,
}
