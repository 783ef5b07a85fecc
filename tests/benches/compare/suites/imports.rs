//! A filter that was imported from a live RedisBloom, against that very RedisBloom.

use std::time::Instant;

use anyhow::{Result, ensure};
use bloomsmith_client::{Client, Filter};
use bloomsmith_tests::Server;

use crate::keys::{BATCH, Keys};
use crate::machine::{Pinned, output_of};
use crate::measure::{RATE, Samples, Shape, US, Work};
use crate::redis::{REDIS, Redis};
use crate::report::{Comparison, Target, Unit, count, round};
use crate::sdk::NAME;
use crate::{Bench, sdk};

const QUERIES: [Work; 2] = [Work::Hits, Work::Misses];

pub async fn run(bench: &Bench, redis: &mut Redis) -> Result<()> {
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let title = format!(
        "Million keys a second, streamed in batches of {}: 16-byte keys at 1%. RedisBloom has its \
         best batch size. Both sides say yes to as many keys.",
        count(BATCH)
    );
    let table = Comparison::start(bench, title, Unit::MillionsASecond);
    let mut import_times = Vec::new();
    for (capacity, added) in
        [(100_000_000, 10_000_000), (1_000_000, 1_000_000), (100_000, 10_000_000)]
    {
        let [capacity, added] = [capacity, added].map(|it| bench.size(it, it / 20));
        let keys = Keys::random(added, added.min(4_000_000));
        redis.reserve_as(Shape { grows: added > capacity, ..Shape::usual(capacity) })?;
        redis.streamed(Work::Add, &keys.present, BATCH)?;

        let server = Pinned::this_thread(bench.cores.server).map(|_pinned| Server::start())?;
        let start = Instant::now();
        let filter = import(&server, redis).await?;
        let info = filter.info().await?;
        let megabytes = info.bases.iter().map(|base| base.size_bytes).sum::<u64>() as f64 / 1e6;
        let seconds = round(start.elapsed().as_secs_f64());
        import_times.push(format!("{} MB in {seconds} s", round(megabytes)));

        let mut samples = Samples::default();
        for work in (0..bench.runs).flat_map(|_| QUERIES) {
            let ours = sdk::streamed(&filter, work, work.keys(&keys)).await?;
            samples.record_pass(work, US, ours, RATE)?;
            let theirs = redis.try_batch_sizes(&mut samples, REDIS, work, work.keys(&keys))?;
            ensure!(ours.yes == theirs, "{} answers were yes, and {theirs} in Redis", ours.yes);
        }
        for work in QUERIES {
            let case = format!("{} keys, sized for {}", count(added), count(capacity));
            let row = format!("{case}: {work}");
            table.row(
                row,
                samples.best(work, US)?,
                samples.best(work, REDIS)?,
                Target::Faster(4.0),
            );
        }
    }
    println!("\n`import --redis` moved {}.", import_times.join(", "));
    Ok(())
}

async fn import(server: &Server, redis: &Redis) -> Result<Filter> {
    let url = format!("redis://{}", redis.addr());
    let mut command = server.cli();
    command.args(["import", NAME, "--redis", &url, "--redis-key", redis.name()]);
    output_of(&mut command)?;
    Ok(Client::connect(server.addr()).await?.filter(NAME))
}
