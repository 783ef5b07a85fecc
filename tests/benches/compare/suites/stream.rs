//! Streamed batches against pipelined RedisBloom, with one core each for server and client.

use anyhow::Result;

use crate::keys::{BATCH, Key, Keys};
use crate::machine::Pinned;
use crate::measure::{RATE, Samples, US, Work};
use crate::redis::{DURABLE_REDIS, REDIS, Redis, with_batches};
use crate::report::{Comparison, Target, Unit, count};
use crate::{Bench, sdk};

const PLAIN: &str = "bloomsmith, plain";

struct Case {
    capacity: usize,
    /// For hits, and for misses.
    contains: [Target; 2],
    plain_contains: [Target; 2],
    add: Target,
    durable_add: Target,
}

pub async fn run(bench: &Bench, redis: &mut Redis) -> Result<()> {
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let large = Case {
        capacity: bench.size(100_000_000, 20_000_000),
        contains: [18.0, 15.0].map(Target::Faster),
        plain_contains: [10.0, 8.0].map(Target::Faster),
        add: Target::Faster(5.0),
        durable_add: Target::Faster(14.0),
    };
    let small = Case {
        capacity: 1_000_000,
        contains: [Target::Faster(5.0); 2],
        plain_contains: [Target::None; 2],
        add: Target::None,
        durable_add: Target::None,
    };
    for case in [large, small] {
        let added = case.capacity.min(bench.size(10_000_000, 500_000));
        let mut keys = Keys::random(added, added);
        // Added before the timing, so that Redis has touched its pages and both sides are warm.
        let warm_up = keys.present.split_off(added - added / 20);
        let mut samples = Samples::default();
        for _ in 0..bench.runs {
            measure_ours(bench, &mut samples, case.capacity, &warm_up, &keys).await?;
            measure_redis(redis, &mut samples, case.capacity, &warm_up, &keys)?;
        }
        report(bench, &case, added, &samples)?;
    }
    Ok(())
}

/// On a new server, which is gone before Redis needs the core.
async fn measure_ours(
    bench: &Bench,
    samples: &mut Samples,
    capacity: usize,
    warm_up: &[Key],
    keys: &Keys,
) -> Result<()> {
    let (server, filter) = sdk::start(bench.cores.server, capacity).await?;
    sdk::streamed(&filter, Work::Add, warm_up).await?;
    for work in Work::ALL {
        samples.record_pass(
            work,
            US,
            sdk::streamed(&filter, work, work.keys(keys)).await?,
            RATE,
        )?;
    }
    for work in [Work::Hits, Work::Misses] {
        let pass = sdk::plain_contains(&server, &filter, work.keys(keys)).await?;
        samples.record_pass(work, PLAIN, pass, RATE)?;
    }
    Ok(())
}

pub fn measure_redis(
    redis: &mut Redis,
    samples: &mut Samples,
    capacity: usize,
    warm_up: &[Key],
    keys: &Keys,
) -> Result<()> {
    redis.reserve(capacity)?;
    redis.durably(|redis| {
        redis.streamed(Work::Add, warm_up, BATCH)?;
        redis.try_batch_sizes(samples, DURABLE_REDIS, Work::Add, &keys.present)
    })?;
    redis.reserve(capacity)?;
    redis.streamed(Work::Add, warm_up, BATCH)?;
    for work in Work::ALL {
        redis.try_batch_sizes(samples, REDIS, work, work.keys(keys))?;
    }
    Ok(())
}

fn report(bench: &Bench, case: &Case, added: usize, samples: &Samples) -> Result<()> {
    let title = format!(
        "Million keys a second, streamed in batches of {}: {} 16-byte keys in a filter sized for \
         {} at 1%. RedisBloom has its best batch size, and stores nothing unless the row says so.",
        count(BATCH),
        count(added),
        count(case.capacity),
    );
    let table = Comparison::start(bench, title, Unit::MillionsASecond);
    for (at, work) in [Work::Hits, Work::Misses].into_iter().enumerate() {
        let theirs = samples.best(work, REDIS)?;
        let plain = samples.best(work, PLAIN)?;
        table.row(format!("SDK {work}"), samples.best(work, US)?, theirs, case.contains[at]);
        table.row(format!("`repeated bytes` {work}"), plain, theirs, case.plain_contains[at]);
    }
    let ours = samples.best(Work::Add, US)?;
    let same_batches = with_batches(DURABLE_REDIS, BATCH);
    let rows =
        [(REDIS, case.add), (DURABLE_REDIS, case.durable_add), (&same_batches, Target::None)];
    for (peer, target) in rows {
        table.row("SDK add", ours, samples.best(Work::Add, peer)?, target);
    }
    Ok(())
}
