//! One key a call, against as many Redis connections as we have callers.

use anyhow::Result;

use crate::keys::{BATCH, Keys};
use crate::machine::Pinned;
use crate::measure::{RATE, Samples, US, Work};
use crate::redis::{DURABLE_REDIS, REDIS, Redis};
use crate::report::{Comparison, Target, Unit, count};
use crate::{Bench, sdk};

struct Case {
    title: &'static str,
    unit: Unit,
    callers: usize,
    /// Far fewer than the queries, since each waits for the disk.
    adds: usize,
    queries: usize,
    add: Target,
    contains: Target,
}

pub async fn run(bench: &Bench, redis: &mut Redis) -> Result<()> {
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let one = Case {
        title: "Microseconds a call, from one caller",
        unit: Unit::Microseconds,
        callers: 1,
        adds: bench.size(1000, 200),
        queries: bench.size(20_000, 4000),
        add: Target::None,
        contains: Target::Within(1.3),
    };
    let many = Case {
        title: "Thousand calls a second, from 64 callers or connections",
        unit: Unit::ThousandsASecond,
        callers: 64,
        adds: bench.size(64_000, 6400),
        queries: bench.size(200_000, 20_000),
        add: Target::Faster(3.0),
        contains: Target::Faster(3.0),
    };
    compare(bench, redis, &one).await?;
    compare(bench, redis, &many).await
}

async fn compare(bench: &Bench, redis: &mut Redis, case: &Case) -> Result<()> {
    let capacity = bench.size(100_000_000, 1_000_000);
    // The keys to find go in as batches, and are enough for Redis to touch all its pages.
    let mut keys = Keys::random(case.queries.max(capacity / 200) + case.adds, case.queries);
    let fresh = keys.present.split_off(keys.present.len() - case.adds);
    let queries = [Work::Hits, Work::Misses];

    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        let (server, filter) = sdk::start(bench.cores.server, capacity).await?;
        sdk::streamed(&filter, Work::Add, &keys.present).await?;
        let pass = sdk::calls(&filter, Work::Add, &fresh, case.callers).await?;
        samples.record_pass(Work::Add, US, pass, RATE)?;
        for work in queries {
            let pass = sdk::calls(&filter, work, work.keys(&keys), case.callers).await?;
            samples.record_pass(work, US, pass, RATE)?;
        }
        drop(server);

        redis.reserve(capacity)?;
        let pass = redis.durably(|redis| {
            redis.streamed(Work::Add, &keys.present, BATCH)?;
            redis.calls(Work::Add, &fresh, case.callers)
        })?;
        samples.record_pass(Work::Add, DURABLE_REDIS, pass, RATE)?;
        for work in queries {
            let pass = redis.calls(work, work.keys(&keys), case.callers)?;
            samples.record_pass(work, REDIS, pass, RATE)?;
        }
    }

    let title = format!("{}: one key a call, a filter sized for {}.", case.title, count(capacity));
    let table = Comparison::start(bench, title, case.unit);
    for work in Work::ALL {
        let (peer, target) =
            if work == Work::Add { (DURABLE_REDIS, case.add) } else { (REDIS, case.contains) };
        table.row(
            format!("SDK {work}"),
            samples.best(work, US)?,
            samples.best(work, peer)?,
            target,
        );
    }
    Ok(())
}
