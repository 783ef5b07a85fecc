//! The calls as each shard met them. The promises hold key by key, so a batch is one for each shard.

use crate::cluster::Cluster;
use crate::filters::{GUAVA, LASTING, part_of};
use crate::history::{Answer, KeyCall, Reach, UNKNOWN_DISK};

/// For each shard, the calls that have keys of it, with the answers for those keys alone.
pub(super) fn split(calls: &[KeyCall], cluster: &Cluster) -> Vec<Vec<KeyCall>> {
    let &Cluster { ref machines, shard_count, gains_a_shard, .. } = cluster;
    let on_shard = |call: &KeyCall, shard| {
        let is_whole = call.name == GUAVA || (gains_a_shard && LASTING.contains(&&*call.name));
        let part_count = if is_whole { 1 } else { shard_count };
        let is_here = |key| part_of(key, part_count) == shard;
        let mut part = call.batch.clone().any(is_here).then(|| call.clone())?;
        if let Answer::Flags(flags) = &mut part.answer {
            let mut keys = call.batch.clone();
            flags.retain(|_| keys.next().is_some_and(is_here));
        }
        // Any replica of another shard may have taken them.
        if call.is_add && call.reach == Reach::Local && machines[call.disk.0].shard != shard {
            part.disk = UNKNOWN_DISK;
        }
        Some(part)
    };
    let calls_on = |shard| calls.iter().filter_map(|call| on_shard(call, shard)).collect();
    (0..shard_count).map(calls_on).collect()
}
