//! The filters and keys that clients use.

use std::ops::Range;
use std::time::Duration;

use bloomsmith_filter::Spec;
use bloomsmith_proto as pb;

use crate::seed::one_in;

pub const PLAIN: &str = "plain";
pub const WINDOWED: &str = "windowed";
pub const GUAVA: &str = "guava";
/// It takes no merge and no LOCAL add, so its rate must hold.
pub const GROWING: &str = "growing";

/// It grows from next to nothing, and is the first to meet a tight budget.
pub const SWELLING: &str = "swelling";

/// These are never cleared, deleted or renamed.
pub const LASTING: [&str; 5] = [PLAIN, WINDOWED, GUAVA, GROWING, SWELLING];

/// Starts the names of small filters whose rate must hold.
pub const RATED: &str = "rated";

/// Starts the names of filters without a window, whose keys are all in bases that have one.
pub const FADING: &str = "fading";

/// Renames go only from staging to live, so no name ever gets an earlier uid back.
pub const LIVE: &str = "live";
pub const STAGING: &str = "staging";

/// The two names of the recipe for a revocation list.
pub const REVOKED: &str = "revoked";
pub const REVOKED_NEXT: &str = "revoked:next";

/// The prefixes of two templates. The filters of the second expire after [`IDLE_TTL`].
pub const TENANT: &str = "tenant";
pub const IDLE: &str = "idle";
pub const IDLE_TTL: Duration = Duration::from_secs(1);

/// Starts the names of filters with a time to live.
pub const AGING: &str = "aging";

pub const GROWING_RATE: f64 = 0.01;
pub const WINDOW: Duration = Duration::from_secs(6);

/// So low that a "maybe" proves that the key was added.
pub const EXACT_RATE: f64 = 1e-11;

pub fn is_exact(name: &str) -> bool {
    [PLAIN, WINDOWED, SWELLING, LIVE, STAGING].contains(&name)
        || [TENANT, IDLE, FADING].iter().any(|prefix| name.starts_with(prefix))
}

pub fn expires(name: &str) -> bool {
    [IDLE, AGING].iter().any(|prefix| name.starts_with(prefix))
}

pub fn template(prefix: &str, idle_ttl: Option<Duration>) -> pb::Template {
    let idle_ttl = idle_ttl.and_then(|ttl| ttl.try_into().ok());
    pb::Template {
        prefix: prefix.into(),
        spec: Some(exact_spec(40)),
        policy: Some(pb::FilterPolicy { idle_ttl, ..Default::default() }),
        ..Default::default()
    }
}

pub fn exact_spec(capacity: u64) -> pb::FilterSpec {
    pb::FilterSpec { capacity, fp_rate: Some(EXACT_RATE), ..Default::default() }
}

/// A small spec that joins a lasting filter only as a base.
pub fn base_spec(window: Option<Duration>, is_sharded: bool) -> pb::FilterSpec {
    let window = window.and_then(|window| window.try_into().ok());
    let spec = pb::FilterSpec { window, ..exact_spec(fastrand::u64(4..60)) };
    variant(spec, fastrand::u64(1..4), is_sharded)
}

/// No two variants of `spec` merge by an OR. On shards they differ in size, since a merge needs one
/// hash there.
pub fn variant(spec: pb::FilterSpec, number: u64, is_sharded: bool) -> pb::FilterSpec {
    match is_sharded {
        true => pb::FilterSpec { capacity: spec.capacity + number * 40, ..spec },
        false => pb::FilterSpec { seed: number, ..spec },
    }
}

pub fn guava_spec(capacity: u64) -> pb::FilterSpec {
    pb::FilterSpec {
        scheme: pb::Scheme::Guava.into(),
        funnel: pb::Funnel::Bytes.into(),
        fp_rate: Some(1e-4),
        ..exact_spec(capacity)
    }
}

pub fn lasting_spec(name: &str, is_sharded: bool) -> pb::FilterSpec {
    let window = WINDOW.try_into().ok();
    match name {
        PLAIN => pb::FilterSpec {
            when_full: pb::WhenFull::Degrade.into(),
            // The larger has several branches for repair to tell apart.
            ..exact_spec(if one_in(4) { 20_000 } else { 1500 })
        },
        WINDOWED => pb::FilterSpec { window, ..exact_spec(1500) },
        SWELLING => exact_spec(20),
        GUAVA => guava_spec(1500),
        _ => pb::FilterSpec {
            capacity: fastrand::u64(200..1500),
            fp_rate: Some(GROWING_RATE),
            // The few seeds on shards must all count for the mean rate.
            window: window.filter(|_| !is_sharded && one_in(4)),
            ..Default::default()
        },
    }
}

/// Keys that always travel together. No two batches share one.
pub type Batch = Range<u64>;

/// The part that has `key`, in a filter with the usual hash and `part_count` parts.
pub fn part_of(key: u64, part_count: u16) -> u16 {
    let mut hashes = Vec::new();
    Spec::capacity(1, EXACT_RATE).hash_into([key.to_le_bytes()], &mut hashes).unwrap();
    hashes[0].part(part_count)
}

pub fn encode(batches: &[Batch]) -> Option<pb::Batch> {
    let data: Vec<u8> = batches.iter().cloned().flatten().flat_map(u64::to_le_bytes).collect();
    let packed = pb::PackedKeys { data: data.into(), lengths: Vec::new(), width: 8 };
    Some(pb::Batch { packed: Some(packed), ..Default::default() })
}
