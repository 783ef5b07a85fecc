//! Copies: one key in process, how soon an add arrives, and what they cost the server.

use std::io::Cursor;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bloomsmith_client::{Client, FileFormat, Filter, LiveCopy, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::languages::{build_driver, driver, file_of_keys, pass_of};
use crate::keys::{self, Key, Keys};
use crate::machine::{Pinned, cpu_time};
use crate::measure::{Pass, RATE, Samples, US, Work};
use crate::redis::{REDIS, Redis};
use crate::report::{Comparison, Target, Unit, count, judge, round, row, table};
use crate::sdk::NAME;
use crate::{Bench, sdk};

const STALENESS: Duration = Duration::from_secs(1);
const CRATE: &str = "The filter crate";

pub async fn run(bench: &Bench, redis: Option<Redis>) -> Result<()> {
    if bench.wants("Rust") {
        in_rust(bench).await?;
    }
    match redis {
        Some(mut redis) if bench.wants("Python") => in_python_and_node(bench, &mut redis).await?,
        Some(_) => {}
        None => println!("\nSkipped Python and Node, which need RedisBloom, given by `--redis`."),
    }
    if bench.wants("cost") {
        let cluster = Cluster::plan(3).start().await;
        let server = Pinned::this_thread(bench.cores.server).map(|_pinned| Server::start())?;
        let [_, other, _] = cluster.by_role().await;
        let _pinned = Pinned::this_thread(bench.cores.client)?;
        cost(bench, "One server", server.addr(), &[server.pid()]).await?;
        let pids = [0, 1, 2].map(|replica| cluster[replica].pid());
        cost(
            bench,
            "Three replicas, through one that is not the writer",
            cluster[other].addr(),
            &pids,
        )
        .await?;
    }
    Ok(())
}

async fn in_rust(bench: &Bench) -> Result<()> {
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let title = "Nanoseconds for one absent key of 16 bytes, in a full filter at 1%.";
    let table = Comparison::start(bench, title, Unit::Nanoseconds);
    for capacity in [10_000, bench.size(1_000_000, 20_000), bench.size(50_000_000, 40_000)] {
        let keys = Keys::random(capacity, bench.size(2_000_000, 20_000));
        let (_server, filter) = sdk::start(bench.cores.server, capacity).await?;
        filter.bulk_add(&keys.present).await?;
        let mut file = Vec::new();
        filter.export_to(&mut file, FileFormat::Native).await?;
        let plain = bloomsmith_filter::Filter::read_from(Cursor::new(file))?;
        // The loop gives the copy's task no turn.
        let copy = filter.copy(Duration::from_secs(600)).await?;
        let mut samples = Samples::default();
        for _ in 0..bench.runs {
            let (start, mut yes) = (Instant::now(), 0);
            for key in &keys.absent {
                yes += usize::from(copy.contains(key).await?);
            }
            samples.record_pass(
                Work::Misses,
                US,
                Pass::since(start, keys.absent.len(), yes),
                RATE,
            )?;
            let pass = Pass::in_batches(&keys.absent, |batch| {
                batch.iter().map(|key| Ok(usize::from(plain.contains(key)?))).sum()
            })?;
            samples.record_pass(Work::Misses, CRATE, pass, RATE)?;
        }
        let [ours, theirs] = [US, CRATE].map(|who| samples.best(Work::Misses, who));
        table.row(format!("Rust, {} keys", count(capacity)), ours?, theirs?, Target::Within(3.0));
    }
    Ok(())
}

async fn in_python_and_node(bench: &Bench, redis: &mut Redis) -> Result<()> {
    let languages = [("Python", "python"), ("Node", "node")];
    languages.iter().try_for_each(|(_, folder)| build_driver(folder))?;
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let capacity = bench.size(1_000_000, 20_000);
    let keys = Keys::random(capacity, 0);
    let (server, filter) = sdk::start(bench.cores.server, capacity).await?;
    filter.bulk_add(&keys.present).await?;
    redis.reserve(capacity + capacity / 10)?;
    redis.streamed(Work::Add, &keys.present, keys::BATCH)?;
    let sides = [
        (US, "copy", server.addr(), NAME, file_of_keys(bench.size(2_000_000, 20_000))?),
        (REDIS, "redis", redis.addr(), redis.name(), file_of_keys(bench.size(20_000, 2000))?),
    ];
    let title = format!("Nanoseconds for one absent key from one caller, of {}.", count(capacity));
    let table = Comparison::start(bench, title, Unit::Nanoseconds);
    for (language, folder) in languages {
        let mut samples = Samples::default();
        for (who, side, address, name, file) in sides.iter().cycle().take(2 * bench.runs) {
            let mut command = driver(folder);
            command.args(["time", side, "contains", "1", address, name]).arg(file.path());
            samples.record_pass(Work::Misses, who, pass_of(&mut command)?, RATE)?;
        }
        let [ours, theirs] = [US, REDIS].map(|who| samples.best(Work::Misses, who));
        table.row(language, ours?, theirs?, Target::Faster(50.0));
    }
    Ok(())
}

async fn cost(bench: &Bench, title: &str, address: &str, pids: &[u32]) -> Result<()> {
    let client = Client::connect(address).await?;
    let filter = client.create(NAME, Spec::capacity(bench.size(10_000_000, 40_000) as u64)).await?;
    let time = Duration::from_millis(bench.size(3000, 200) as u64);
    let mut keys = keys::random();
    table(format!("{title}. Each copy has its own connection."), &["Figure", US, "Target"]);

    let mut lost_shares = Vec::new();
    let (mut quiet_delays, mut busy_delays) = (Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        let alone = adds_a_second(&filter, &mut keys, time).await?;
        let copies = copies_of(address, NAME, bench.size(100, 10), STALENESS).await?;
        lost_shares.push(1.0 - adds_a_second(&filter, &mut keys, time).await? / alone);
        let [quiet, busy] =
            [300, 50].map(|full| Vec::from_iter(keys.by_ref().take(bench.size(full, 10))));
        quiet_delays.extend(arrivals(&filter, &copies, quiet).await?);
        tokio::select! {
            delays = arrivals(&filter, &copies, busy) => busy_delays.extend(delays?),
            failed = adds_a_second(&filter, &mut keys, Duration::MAX) => return failed.map(drop),
        }
    }
    for (when, mut delays) in [("one caller", quiet_delays), ("beside 64 more", busy_delays)] {
        delays.sort();
        let at = |share: f64| delays[(delays.len() as f64 * share) as usize].as_secs_f64() * 1e3;
        let (median, p99) = (at(0.5), at(0.99));
        row(&[
            &format!("From the call of an add until 100 copies have it, {when}"),
            &format!("{} ms, and {} ms at p99", round(median), round(p99)),
            &judge(bench, "10 ms", p99 < 10.0),
        ]);
    }
    lost_shares.sort_by(f64::total_cmp);
    let share = lost_shares[lost_shares.len() / 2];
    let figure = format!("{:.1}%", share * 100.0);
    row(&[&"Adds that 64 callers lose to 100 copies", &figure, &judge(bench, "20%", share < 0.2)]);

    client.create("idle", Spec::capacity(1000)).await?;
    for bound in [STALENESS, 3 * STALENESS] {
        let copies = copies_of(address, "idle", bench.size(1000, 20), bound).await?;
        let before = pids.iter().map(|&pid| cpu_time(pid)).sum::<Result<Duration>>()?;
        sleep(2 * time).await;
        let used = pids.iter().map(|&pid| cpu_time(pid)).sum::<Result<Duration>>()? - before;
        ensure!(copies.iter().all(|copy| copy.problem().is_none()), "an idle copy has a problem");
        let share = used.as_secs_f64() / (2 * time).as_secs_f64();
        let figure = format!("{:.1}%", share * 100.0);
        row(&[
            &format!("Share of a core for 1,000 idle copies with a bound of {bound:?}"),
            &figure,
            &judge(bench, "5%", share < 0.05),
        ]);
    }
    Ok(())
}

async fn copies_of(
    address: &str,
    name: &str,
    count: usize,
    bound: Duration,
) -> Result<Vec<LiveCopy>> {
    let mut copies = Vec::new();
    for _ in 0..count {
        copies.push(Client::connect(address).await?.filter(name).copy(bound).await?);
    }
    Ok(copies)
}

/// Of 64 callers, who each add one key at a time.
async fn adds_a_second(
    filter: &Filter,
    keys: &mut impl Iterator<Item = Key>,
    time: Duration,
) -> Result<f64> {
    let (start, mut added) = (Instant::now(), 0);
    while start.elapsed() < time {
        let some: Vec<_> = keys.take(6400).collect();
        added += sdk::calls(filter, Work::Add, &some, 64).await?.keys;
    }
    Ok(added as f64 / start.elapsed().as_secs_f64())
}

async fn arrivals(filter: &Filter, copies: &[LiveCopy], keys: Vec<Key>) -> Result<Vec<Duration>> {
    stream::iter(keys).then(|key| arrival(filter, copies, key)).try_collect().await
}

/// The time from the call until every copy has the key.
async fn arrival(filter: &Filter, copies: &[LiveCopy], key: Key) -> Result<Duration> {
    // Adds come at any point of the server's pause between two messages.
    sleep(Duration::from_millis(fastrand::u64(0..8))).await;
    let start = Instant::now();
    let arrived = async {
        for copy in copies {
            while copy.try_contains(key) != Some(true) {
                ensure!(start.elapsed() < 10 * STALENESS, "a key did not reach a copy");
                tokio::task::yield_now().await;
            }
        }
        Ok(start.elapsed())
    };
    let (added, arrived) = tokio::join!(filter.add(key), arrived);
    added?;
    arrived
}
