//! `Search` over 50 filters, against a pipeline with a command for each of RedisBloom's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bloomsmith_client::{Client, Search, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;

use super::languages::{build_driver, driver};
use crate::keys::{BATCH, Key, Keys};
use crate::machine::{Pinned, output_of};
use crate::measure::{Pass, RATE, Samples, Shape, US, Work};
use crate::redis::{REDIS, Redis};
use crate::report::{Comparison, Target, Unit, count};
use crate::sdk::NAME;
use crate::{Bench, sdk};

const FILTERS: usize = 50;
const THREE_REPLICAS: &str = "bloomsmith on three replicas";
const BATCHES: &str = "Batches of 1,000, from Rust";
const ONE_KEY: &str = "One key, from Python";

pub async fn run(bench: &Bench, redis: &mut Redis) -> Result<()> {
    build_driver("python")?;
    for capacity in [bench.size(1_000_000, 20_000), bench.size(20_000, 2000)] {
        let keys = Keys::random(capacity * FILTERS, 0);
        // Each is in one filter, as a key is in one day's.
        let step = keys.present.len() / bench.size(100_000, 10_000);
        let asked: Vec<Key> = keys.present.iter().step_by(step).copied().collect();

        let cluster = Cluster::plan(3).start().await;
        let _pinned = Pinned::this_thread(bench.cores.client)?;
        let server = Pinned::this_thread(bench.cores.server).map(|_pinned| Server::start())?;
        let sides = [(US, server.addr().to_owned()), (THREE_REPLICAS, cluster.addrs(0..3))];
        let names: Vec<_> = (0..FILTERS).map(|number| format!("{NAME}-{number}")).collect();
        for (_, address) in &sides {
            let spec = Spec::capacity(capacity as u64).fp_rate(RATE);
            let filters = sdk::create_many(&Client::connect(address).await?, FILTERS, spec).await?;
            sdk::spread(&filters, Work::Add, &keys.present).await?;
        }
        // One that may grow does not refuse its last keys.
        redis.reserve_as(Shape { filters: FILTERS, grows: true, ..Shape::usual(capacity) })?;
        redis.streamed(Work::Add, &keys.present, BATCH)?;

        let mut samples = Samples::default();
        let one_key = |side: &str, address: &str, names: &[String]| {
            let calls = bench.size(3000, 100);
            let mut command = driver("python");
            command.args(["time-search", side, address, &calls.to_string()]).args(names);
            let elapsed = Duration::try_from_secs_f64(output_of(&mut command)?.trim().parse()?)?;
            anyhow::Ok(elapsed.as_secs_f64() / calls as f64)
        };
        for _ in 0..bench.runs {
            for (who, address) in &sides {
                let pass = in_batches(&Client::connect(address).await?, &names, &asked).await?;
                record(&mut samples, who, pass)?;
                samples.record(ONE_KEY, who, one_key("bloomsmith", address, &names)?);
            }
            record(&mut samples, REDIS, redis.search(&asked, BATCH)?)?;
            samples.record(ONE_KEY, REDIS, one_key("redis", redis.addr(), redis.names())?);
        }

        let title = format!(
            "Thousand keys a second, each asked of {FILTERS} full filters of {} keys at 1%, with one \
             call at a time. RedisBloom is always one server.",
            count(capacity)
        );
        let table = Comparison::start(bench, title, Unit::ThousandsASecond);
        for (work, target) in [(BATCHES, 10.0), (ONE_KEY, 3.0)] {
            let theirs = samples.best(work, REDIS)?;
            table.row(work, samples.best(work, US)?, theirs, Target::Faster(target));
            let replicated = samples.best(work, THREE_REPLICAS)?;
            table.row(format!("{work}, three replicas"), replicated, theirs, Target::None);
        }
    }
    Ok(())
}

/// Counts the pairs of a key and a filter that may have it.
async fn in_batches(client: &Client, names: &[String], keys: &[Key]) -> Result<Pass> {
    let search = Search::names(names);
    let start = Instant::now();
    let mut yes = 0;
    for batch in keys.chunks(BATCH) {
        let found = client.search(&search, batch).await?;
        ensure!(!found.maybe.contains(&false), "a key was in no filter");
        yes += found.matches.values().map(Vec::len).sum::<usize>();
    }
    Ok(Pass::since(start, keys.len(), yes))
}

/// Each key is in one filter, and a false positive in few of the others.
fn record(samples: &mut Samples, who: &str, pass: Pass) -> Result<()> {
    let yes = pass.yes.checked_sub(pass.keys).with_context(|| format!("{who} missed keys"))?;
    Pass { keys: pass.keys * (FILTERS - 1), yes, ..pass }.check(Work::Misses, RATE)?;
    samples.record(BATCHES, who, pass.seconds_a_key());
    Ok(())
}
