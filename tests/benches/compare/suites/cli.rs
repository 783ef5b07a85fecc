//! The command line on a file of keys, against `redis-cli --pipe` on ready-made commands.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bloomsmith_client::Spec;
use bloomsmith_tests::bloomsmith;

use crate::Bench;
use crate::deployment::{Deployment, Setup};
use crate::keys::{self, BATCH, Key, Keys};
use crate::machine::{Pinned, output_of};
use crate::measure::{Pass, RATE, Samples, US, Work};
use crate::redis::{DURABLE_REDIS, REDIS, Redis, shares, with_batches};
use crate::report::{Comparison, Target, Unit, count};

pub async fn run(bench: &Bench, redis: &mut Redis) -> Result<()> {
    let capacity = bench.size(100_000_000, 5_000_000);
    let lines = bench.size(20_000_000, 400_000);
    let mut letters = keys::random().map(|key| key.map(|byte| b'a' + byte % 26));
    let [present, absent] = [(); 2].map(|()| letters.by_ref().take(lines).collect());
    let keys = Keys { present, absent };
    let dir = tempfile::tempdir()?;
    let [present, absent, scratch] = ["present", "absent", "scratch"].map(|it| dir.path().join(it));
    for (path, keys) in [(&present, &keys.present), (&absent, &keys.absent)] {
        write_synced(path, &keys.join(&b'\n'))?;
    }

    let spec = Spec::capacity(capacity as u64).fp_rate(RATE);
    let variants = Setup::variants(spec);
    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        for (who, setup, spec) in [(US, Setup::PLAIN, spec)].into_iter().chain(variants) {
            let deployment = Deployment::start(bench, setup).await?;
            let name = deployment.create(1, spec).await?[0].name().to_owned();
            let _pinned = Pinned::this_thread(bench.cores.client)?;
            for (work, file) in Work::ALL.into_iter().zip([&present, &present, &absent]) {
                samples.record_pass(
                    work,
                    who,
                    ours(&deployment, &name, work, file, lines)?,
                    RATE,
                )?;
            }
        }

        let _pinned = Pinned::this_thread(bench.cores.client)?;
        let mut pipe = |redis: &Redis, who, work: Work| {
            theirs(redis, &mut samples, who, work, work.keys(&keys), &scratch)
        };
        redis.reserve(capacity)?;
        redis.durably(|redis| pipe(redis, DURABLE_REDIS, Work::Add))?;
        redis.reserve(capacity)?;
        Work::ALL.into_iter().try_for_each(|work| pipe(redis, REDIS, work))?;
        // `redis-cli --pipe` shows no answers, so these stand for them.
        for work in [Work::Hits, Work::Misses] {
            let some: Vec<_> = work.keys(&keys).iter().step_by(100).collect();
            redis.streamed(work, &some, BATCH)?.check(work, RATE).context(REDIS)?;
        }
    }

    let title = format!(
        "Million keys a second, from a file of {} 16-byte lines, in a filter sized for {} at 1%. \
         Both discard the answers, after `contains` has formatted a line for each.",
        count(lines),
        count(capacity),
    );
    let table = Comparison::start(bench, title, Unit::MillionsASecond);
    for (work, peer) in
        [(Work::Add, DURABLE_REDIS)].into_iter().chain(Work::ALL.map(|it| (it, REDIS)))
    {
        let ours = samples.best(work, US)?;
        let theirs = samples.best(work, peer)?;
        table.row(format!("CLI {work}"), ours, theirs, Target::Faster(9.0));
        for (who, ..) in variants {
            table.row(format!("CLI {work}, {who}"), samples.best(work, who)?, theirs, Target::None);
        }
    }
    Ok(())
}

fn ours(
    deployment: &Deployment,
    name: &str,
    work: Work,
    file: &Path,
    lines: usize,
) -> Result<Pass> {
    let words = if work == Work::Add { &["add", "--json"][..] } else { &["contains"] };
    let mut command = bloomsmith();
    command.envs(deployment.variables()).args(["--server", deployment.first_address()]);
    command.args(words).args([name, "--file"]).arg(file);
    command.stdout(if work == Work::Add { Stdio::piped() } else { Stdio::null() });
    let start = Instant::now();
    let printed = output_of(&mut command)?;
    let pass = Pass::since(start, lines, 0);

    let (keys, yes) = if work == Work::Add {
        let summary: serde_json::Value = serde_json::from_str(&printed)?;
        let count = |field| summary[field].as_u64().context(field).map(|count| count as usize);
        (count("key_count")?, count("new_count")?)
    } else {
        // Once more, for the answers.
        let printed = output_of(command.stdout(Stdio::piped()))?;
        (printed.lines().count(), printed.lines().filter(|it| it.starts_with("maybe\t")).count())
    };
    ensure!(keys == lines, "{keys} of {lines} lines were answered");
    Ok(Pass { yes, ..pass })
}

/// Gives each batch size a share of the keys.
fn theirs(
    redis: &Redis,
    samples: &mut Samples,
    who: &str,
    work: Work,
    keys: &[Key],
    file: &Path,
) -> Result<()> {
    let (host, port) = redis.addr().rsplit_once(':').context("--redis has no port")?;
    for (batch, share) in shares(keys) {
        write_synced(file, &redis.commands(work, share, batch))?;
        let mut command = Command::new("redis-cli");
        command.args(["-h", host, "-p", port, "--pipe"]).stdin(Stdio::from(File::open(file)?));
        let start = Instant::now();
        let summary = output_of(&mut command)?;
        let seconds = Pass::since(start, share.len(), 0).seconds_a_key();
        let expected = format!("errors: 0, replies: {}", share.len().div_ceil(batch));
        ensure!(summary.trim_end().ends_with(&expected), "redis-cli said: {summary}");
        samples.record(work, &with_batches(who, batch), seconds);
    }
    Ok(())
}

/// Synced, so that the file is not written back during a measurement.
fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes)?;
    Ok(File::open(path)?.sync_all()?)
}
