//! A filter for each of many tenants, made by its first add under a template.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bloomsmith_client::{Client, Consistency, Spec, Template};
use bloomsmith_tests::cluster::Cluster;
use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::backup::time_command;
use crate::Bench;
use crate::keys::{Key, Keys};
use crate::machine::{Pinned, resident_memory};
use crate::measure::{Pass, RATE, Samples, US, Work, timed};
use crate::redis::{DURABLE_REDIS, Redis};
use crate::report::{self, Comparison, Target, Unit, count, judge, round};

const PREFIX: &str = "tenant:";
const CALLERS: usize = 64;

/// That of the filter which RedisBloom's first add creates.
const CAPACITY: u64 = 100;

const FACTOR: usize = 10;
const MOST_GROWTH: f64 = 11.0;
const MOST_IDLE_BYTES: f64 = 1024.0;

/// Long enough for the allocator to return what the adds used.
const IDLE_TIME: Duration = Duration::from_secs(2);

const MEMORY: &str = "memory";

struct Case {
    name: &'static str,
    replicas: usize,
    first_adds: Target,
    chores: &'static [&'static str],
}

const CASES: [Case; 2] = [
    Case {
        name: "one server",
        replicas: 1,
        first_adds: Target::Faster(1.0),
        chores: &["restart", "backup"],
    },
    Case {
        name: "three replicas",
        replicas: 3,
        first_adds: Target::Within(4.0),
        chores: &["restart", "join", "backup"],
    },
];

pub async fn run(bench: &Bench, mut redis: Option<Redis>) -> Result<()> {
    let tenants = bench.size(100_000, 500);
    let keys = Keys::random(tenants, 0).present;
    for case in CASES.iter().filter(|case| bench.wants(case.name)) {
        let mut few = Samples::default();
        let mut many = Samples::default();
        for _ in 0..bench.runs {
            measure(bench, case, &keys[..tenants / FACTOR], &mut few).await?;
            measure(bench, case, &keys, &mut many).await?;
            if let Some(redis) = &mut redis {
                let _pinned = Pinned::this_thread(bench.cores.client)?;
                many.record_pass(
                    Work::Add,
                    DURABLE_REDIS,
                    redis.first_adds(&keys, CALLERS)?,
                    RATE,
                )?;
            }
        }
        report_first_adds(bench, case, tenants, &many, redis.is_some())?;
        report_costs(bench, case, tenants, &few, &many)?;
    }
    Ok(())
}

fn report_first_adds(
    bench: &Bench,
    case: &Case,
    tenants: usize,
    samples: &Samples,
    has_redis: bool,
) -> Result<()> {
    let title = format!(
        "Thousand first adds a second on {}, from {CALLERS} callers, for {} tenants.",
        case.name,
        count(tenants)
    );
    let ours = samples.best(Work::Add, US)?;
    if has_redis {
        let theirs = samples.best(Work::Add, DURABLE_REDIS)?;
        let table = Comparison::start(bench, title, Unit::ThousandsASecond);
        table.row("first add", ours, theirs, case.first_adds);
    } else {
        let ours = Unit::ThousandsASecond.show(ours);
        println!("\n{title} {ours}. The comparison is skipped: it needs `--redis`.");
    }
    Ok(())
}

fn report_costs(
    bench: &Bench,
    case: &Case,
    tenants: usize,
    few: &Samples,
    many: &Samples,
) -> Result<()> {
    let columns = ["Work", &count(tenants / FACTOR), &count(tenants), "Growth", "Target"];
    report::table(format!("Seconds on {}, by the number of tenants.", case.name), &columns);
    for chore in case.chores {
        let small = few.best(chore, US)?;
        let large = many.best(chore, US)?;
        let growth = large.median() / small.median();
        let target = judge(bench, format!("within {MOST_GROWTH}x"), growth <= MOST_GROWTH);
        let [small, large] = [small, large].map(|series| Unit::Seconds.show(series));
        report::row(&[chore, &small, &large, &format!("{}x", round(growth)), &target]);
    }
    let bytes = many.best(MEMORY, US)?.median();
    let target = judge(bench, "under 1 KiB", bytes < MOST_IDLE_BYTES);
    println!(
        "\nAn idle filter takes {bytes:.0} bytes of resident memory beyond its bits: {target}"
    );
    Ok(())
}

async fn measure(bench: &Bench, case: &Case, keys: &[Key], samples: &mut Samples) -> Result<()> {
    let all = 0..case.replicas;
    let last = case.replicas - 1;
    let mut cluster = Cluster::plan(case.replicas);
    let pinned = if case.replicas == 1 {
        Pinned::this_thread(bench.cores.server).map(|_pinned| cluster.launch(0, 0..0, &[]))?;
        Some(Pinned::this_thread(bench.cores.client)?)
    } else {
        cluster = cluster.start().await;
        None
    };
    let servers = cluster.addrs(all);
    let client = Client::connect(&servers).await?;
    client.set_template(Template::new(PREFIX, Spec::capacity(CAPACITY).fp_rate(RATE))).await?;

    let before = resident_memory(cluster[last].pid())?;
    let (pass, _) = timed(first_adds(&client, keys)).await?;
    ensure!(pass.yes == keys.len(), "a first add was not new");
    samples.record_pass(Work::Add, US, pass, RATE)?;
    drop(pinned);

    sleep(IDLE_TIME).await;
    let grown = resident_memory(cluster[last].pid())?.saturating_sub(before);
    let bits: u64 = client.filter(name(0)).info().await?.layers.iter().map(|it| it.bits).sum();
    samples.record(MEMORY, US, grown as f64 / keys.len() as f64 - bits as f64 / 8.0);

    let restart = async {
        cluster.restart(last);
        until_sound(&cluster, last, keys.len()).await
    };
    samples.record("restart", US, timed(restart).await?.1);
    check(&cluster, last, keys).await?;

    if case.replicas > 1 {
        cluster[last].wipe();
        let join = async {
            cluster.restart(last);
            until_sound(&cluster, last, keys.len()).await
        };
        samples.record("join", US, timed(join).await?.1);
        check(&cluster, last, keys).await?;
    }

    let dir = TempDir::new()?;
    rustix::fs::sync();
    samples.record("backup", US, time_command(&servers, "backup", dir.path())?);
    Ok(())
}

fn name(tenant: usize) -> String {
    format!("{PREFIX}{tenant}")
}

/// Each caller waits for an answer before its next add.
async fn first_adds(client: &Client, keys: &[Key]) -> Result<Pass> {
    let start = Instant::now();
    let mut callers = JoinSet::new();
    for caller in 0..CALLERS {
        let client = client.clone();
        let share: Vec<_> =
            keys.iter().copied().enumerate().skip(caller).step_by(CALLERS).collect();
        callers.spawn(async move {
            let mut new = 0;
            for (tenant, key) in share {
                new += usize::from(client.filter(name(tenant)).add(key).await?.is_new());
            }
            Ok(new)
        });
    }
    let new = callers.join_all().await.into_iter().sum::<Result<_>>()?;
    Ok(Pass::since(start, keys.len(), new))
}

/// Waits until the replica is ready, has every filter, and is owed no repair.
async fn until_sound(cluster: &Cluster, replica: usize, filters: usize) -> Result<()> {
    let sound = cluster.until_status(replica, "a sound replica", |status| {
        let is_repaired = status.replicas.iter().all(|replica| replica.lag.is_zero());
        status.ready && !status.changing && is_repaired && status.filter_count == filters as u64
    });
    sound.await;
    Ok(())
}

/// That the replica itself has every tenant's key.
async fn check(cluster: &Cluster, replica: usize, keys: &[Key]) -> Result<()> {
    let client = cluster.client(replica).await.with_consistency(Consistency::Local);
    let find = async |(tenant, key): (usize, &Key)| {
        ensure!(client.filter(name(tenant)).contains(*key).await?, "a false negative");
        Ok(())
    };
    stream::iter(keys.iter().enumerate()).map(&find).buffer_unordered(256).try_collect().await
}
