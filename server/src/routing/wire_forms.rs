//! The writer's tasks and decisions, as they are sent.

use std::time::Duration;

use bloomsmith_filter::{Hasher, Load, MergeReport, Placement};
use bloomsmith_proto::replica::{Decision, ForwardedAdd};
use bloomsmith_proto::{ErrorReason, bitmap};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use crate::catalog::{Name, Record, Uid};
use crate::error::{Error, Result};
use crate::replication::protocol::{decode_hash_lists, encode_hash_lists, hasher_bytes, uid_bytes};
use crate::store::MergeOptions;
use crate::writer::{AddOutcome, FollowProgress, HashedBatch, Import, MergeOutcome, Pull};

/// What the writer answered, with the version of its catalog by then.
pub(super) struct AtVersion<T> {
    pub(super) result: T,
    pub(super) version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transfer {
    /// Answered with an [`Imported`] for each.
    Imports(Vec<Import>),
    /// Answered with [`Merged`]. Without a `source`, a file follows.
    Merge { name: Name, source: Option<Name>, options: MergeOptions },
    /// Answered with [`Merged`].
    Pull(Pull),
}

/// A reply to a [`Pull`] that follows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Followed {
    lag_micros: u64,
    rate: f64,
}

impl From<FollowProgress> for Followed {
    fn from(FollowProgress { as_of, rate }: FollowProgress) -> Self {
        Self { lag_micros: as_of.elapsed().as_micros() as u64, rate }
    }
}

impl Followed {
    pub(crate) fn into_progress(self) -> Result<FollowProgress> {
        let as_of = Instant::now().checked_sub(Duration::from_micros(self.lag_micros));
        Ok(FollowProgress { as_of: as_of.ok_or_else(|| malformed("its lag"))?, rate: self.rate })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Imported {
    Created(Record),
    Failed { reason: i32, failure: String },
}

impl From<Result<Record>> for Imported {
    fn from(outcome: Result<Record>) -> Self {
        match outcome {
            Ok(record) => Self::Created(record),
            Err(error) => {
                Self::Failed { reason: error.reason().into(), failure: error.to_string() }
            }
        }
    }
}

impl From<Imported> for Result<Record> {
    fn from(imported: Imported) -> Self {
        match imported {
            Imported::Created(record) => Ok(record),
            Imported::Failed { reason, failure } => Err(decode_failure(reason, failure)),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Merged {
    pub(crate) uid: Uid,
    pub(crate) added_bits: u64,
    pub(crate) estimated_count: u64,
    pub(crate) estimated_fp_rate: f64,
    pub(crate) over_capacity: bool,
    pub(crate) bases: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pulled: Option<Uid>,
}

impl From<MergeOutcome> for Merged {
    fn from(MergeOutcome { target: uid, pulled, report }: MergeOutcome) -> Self {
        let MergeReport { added_bits, load, bases } = report;
        let Load { estimated_count, estimated_fp_rate, over_capacity } = load;
        Self { uid, added_bits, estimated_count, estimated_fp_rate, over_capacity, bases, pulled }
    }
}

impl From<Merged> for MergeOutcome {
    fn from(merged: Merged) -> Self {
        let Merged {
            uid,
            added_bits,
            estimated_count,
            estimated_fp_rate,
            over_capacity,
            bases,
            pulled,
        } = merged;
        let load = Load { estimated_count, estimated_fp_rate, over_capacity };
        Self { target: uid, pulled, report: MergeReport { added_bits, load, bases } }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(value).map(Bytes::from).map_err(malformed)
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(malformed)
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Interrupted(format!("a message between servers is malformed: {cause}"))
}

pub(super) fn encode_batch(batch: &HashedBatch) -> ForwardedAdd {
    let name = batch.name.as_str().into();
    ForwardedAdd { name, uid: uid_bytes(batch.uid), hashes: encode_hash_lists(&batch.hashes) }
}

pub(super) fn decode_batch(add: ForwardedAdd) -> Result<HashedBatch> {
    Ok(HashedBatch {
        name: Name::trusted(add.name),
        uid: Uid::from_slice(&add.uid).map_err(malformed)?,
        hashes: decode_hash_lists(&add.hashes).ok_or_else(|| malformed("its hashes"))?,
    })
}

/// Clocks differ, so the slot's end is told as a time from when the add was `received`.
pub(crate) fn encode_add_outcome(outcome: AddOutcome, received: Instant) -> Decision {
    let left = outcome.acknowledge_by.map(|end| end.saturating_duration_since(received));
    Decision {
        new: bitmap::pack(&outcome.new).into(),
        slot: outcome.placement.slot,
        layers: outcome.placement.layers.into(),
        rate_over_capacity: outcome.rate_over_capacity,
        micros_left_in_slot: left.map(|left| left.as_micros() as u64),
        is_leased_elsewhere: outcome.is_leased_elsewhere,
        ..Decision::default()
    }
}

/// Counting from when the add was `sent` can only make the slot seem to end early.
pub(crate) fn decode_add_outcome(
    decision: Decision,
    keys: usize,
    sent: Instant,
) -> Result<AddOutcome> {
    let new = bitmap::unpack(&decision.new, keys).ok_or_else(|| malformed("its length"))?;
    Ok(AddOutcome {
        new,
        placement: Placement { slot: decision.slot, layers: decision.layers.into() },
        rate_over_capacity: decision.rate_over_capacity,
        acknowledge_by: decision
            .micros_left_in_slot
            .and_then(|it| sent.checked_add(Duration::from_micros(it))),
        is_leased_elsewhere: decision.is_leased_elsewhere,
    })
}

/// A decision that is not an add's.
pub(super) fn encode_result(result: &impl Serialize) -> Result<Decision> {
    Ok(Decision { json: encode(result)?, ..Decision::default() })
}

pub(super) fn decode_result<T: DeserializeOwned>(decision: &Decision) -> Result<AtVersion<T>> {
    Ok(AtVersion { result: decode(&decision.json)?, version: decision.version })
}

pub(crate) fn encode_outcome(outcome: Result<Decision>, version: u64) -> Decision {
    let failed = |error: Error| Decision {
        reason: error.reason().into(),
        failure: error.to_string(),
        needed_hasher: match error {
            Error::NotHashed(hasher) => hasher_bytes(hasher),
            _ => Bytes::new(),
        },
        ..Decision::default()
    };
    Decision { version, ..outcome.unwrap_or_else(failed) }
}

pub(crate) fn decode_outcome(decision: Option<Decision>) -> Result<Decision> {
    let decision = decision.ok_or_else(|| malformed("it has no decision"))?;
    if decision.reason == i32::from(ErrorReason::Unspecified) {
        return Ok(decision);
    }
    Err(match Hasher::from_bytes(&decision.needed_hasher) {
        Some(hasher) => Error::NotHashed(hasher),
        None => decode_failure(decision.reason, decision.failure),
    })
}

fn decode_failure(reason: i32, message: String) -> Error {
    match ErrorReason::try_from(reason) {
        Ok(ErrorReason::Transport) => Error::Interrupted(message),
        Ok(reason) => Error::Relayed { reason, message },
        Err(unknown) => malformed(unknown),
    }
}
