//! Merging again from a peer, and two clusters that follow each other.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bloomsmith_client::{Client, Filter, Follower, KeyType, MergeFrom, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::{Cluster, Network};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{interval, sleep};

use crate::Bench;
use crate::measure::{US, timed};
use crate::report::{count, judge, round, row, table};
use crate::sdk::NAME;

const ONE_WAY: Duration = Duration::from_millis(40);
const BATCHES_A_SECOND: usize = 100;

pub async fn run(bench: &Bench) -> Result<()> {
    if bench.wants("again") {
        merge_again(bench).await?;
    }
    if bench.wants("follow") {
        follow_each_other(bench).await?;
    }
    Ok(())
}

fn ints(capacity: usize) -> Spec {
    Spec::capacity(capacity as u64).key_type(KeyType::Int64)
}

async fn merge_again(bench: &Bench) -> Result<()> {
    let (capacity, keys) = (bench.size(843_000_000, 1_000_000), bench.size(100_000_000, 200_000));
    let (peer, server) = (Server::start(), Server::start());
    let way = Network::long_way_to(peer.addr(), Duration::ZERO);
    let source = Client::connect(peer.addr()).await?.create(NAME, ints(capacity)).await?;
    source.bulk_add(0..keys).await?;
    let size = source.info().await?.size_bytes;
    let title =
        format!("A filter of {} MiB with {} keys, from a peer. One run.", size >> 20, count(keys));
    table(title, &["Merge", "Seconds", "Bytes, both ways", "Share of its size", "Target"]);

    let client = Client::connect(server.addr()).await?;
    let from = MergeFrom::new(NAME).peer(way.addrs());
    let kinds = [("An OR", capacity, from.clone()), ("A stack", 1000, from.stack())];
    for (round_number, (kind, capacity, from)) in (0..).zip(kinds) {
        let target = client.create(NAME, ints(capacity)).await?;
        for is_again in [false, true] {
            let new_keys = (keys + 1000 * round_number..).take(if is_again { 1000 } else { 0 });
            source.bulk_add(new_keys.clone()).await?;
            let before = way.bytes();
            let (_, seconds) = timed(target.merge(from.clone())).await?;
            let bytes = way.bytes() - before;
            ensure!(!target.contains_all(new_keys).await?.contains(&false), "a key was not merged");
            let share = bytes as f64 / size as f64;
            let (when, target) = match is_again {
                true => ("after 1,000 new keys", judge(bench, "1%", share < 0.01)),
                false => ("the first time", String::new()),
            };
            let share = format!("{}%", round(share * 100.0));
            row(&[
                &format!("{kind}, {when}"),
                &round(seconds),
                &count(bytes as usize),
                &share,
                &target,
            ]);
        }
        target.delete().await?;
    }
    Ok(())
}

async fn follow_each_other(bench: &Bench) -> Result<()> {
    let (rate, seconds) = (bench.size(100_000, 5000), bench.size(30, 2));
    let clusters = [Cluster::plan(3).start().await, Cluster::plan(3).start().await];
    let ways = [0, 1].map(|side| Network::long_way_to(&clusters[side].addrs(0..3), ONE_WAY));
    let mut filters = Vec::new();
    for cluster in &clusters {
        // It grows several times.
        let spec = ints(rate * seconds / 10);
        filters.push(Client::connect(cluster.addrs(0..3)).await?.create(NAME, spec).await?);
    }
    let follow = |side: usize| {
        filters[side].follow(MergeFrom::new(NAME).peer(ways[1 - side].addrs()).stack())
    };
    let mut followers = [follow(0)?, follow(1)?];
    for follower in &mut followers {
        while follower.next().await?.lag.is_none() {}
    }

    let total = rate * seconds;
    let start = Instant::now();
    let adds = async {
        tokio::try_join!(
            add_steadily(&filters[0], 0, rate, seconds),
            add_steadily(&filters[1], total, rate, seconds)
        )
    };
    let mut lags = Vec::new();
    tokio::select! {
        added = adds => drop(added?),
        failed = sample_lags(&followers, &mut lags) => return failed,
    }
    let reached = total as f64 / start.elapsed().as_secs_f64();
    lags.sort_by(f64::total_cmp);
    let longest = *lags.last().context("no lag was sampled")?;
    let ended = Instant::now();
    for (follower, filter) in followers.iter_mut().zip(&filters) {
        while follower.next().await?.lag.is_none_or(|lag| lag + 2 * ONE_WAY > ended.elapsed()) {}
        ensure!(!filter.contains_all(0..2 * total).await?.contains(&false), "a key was not merged");
    }
    let absent = filters[0].contains_all(2 * total..2 * total + 1_000_000).await?;
    let false_positives = absent.into_iter().filter(|&maybe| maybe).count() as f64 / 1e4;

    let title = format!(
        "Two clusters of three, 80 ms apart, each taking {} keys a second for {seconds} s into a \
         filter at 1% that grows tenfold. One run.",
        count(rate)
    );
    table(title, &["Figure", US, "Target"]);
    row(&[&"Keys a second that each took", &count(reached as usize), &""]);
    row(&[&"Median lag", &format!("{} s", round(lags[lags.len() / 2])), &""]);
    row(&[&"Longest lag", &format!("{} s", round(longest)), &judge(bench, "1 s", longest < 1.0)]);
    let met = false_positives < 2.05;
    row(&[&"False positives", &format!("{}%", round(false_positives)), &judge(bench, "2%", met)]);
    ensure!(met, "the rate is ruined");
    Ok(())
}

async fn add_steadily(filter: &Filter, first: usize, rate: usize, seconds: usize) -> Result<()> {
    let size = rate / BATCHES_A_SECOND;
    let ticks = interval(Duration::from_secs(1) / BATCHES_A_SECOND as u32);
    let batches = stream::unfold((ticks, first), async |(mut ticks, next)| {
        ticks.tick().await;
        Some(((next..next + size).collect(), (ticks, next + size)))
    });
    let replies = filter.add_batches(batches.take(seconds * BATCHES_A_SECOND));
    Ok(replies.try_for_each(async |_| Ok(())).await?)
}

async fn sample_lags(followers: &[Follower], lags: &mut Vec<f64>) -> Result<()> {
    loop {
        for follower in followers {
            lags.extend(follower.status()?.lag.map(|lag| lag.as_secs_f64()));
        }
        sleep(Duration::from_millis(10)).await;
    }
}
