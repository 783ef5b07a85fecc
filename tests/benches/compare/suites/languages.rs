//! Each language's library against its usual Redis client, through `tests/languages/drivers`.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bloomsmith_client::Spec;
use tempfile::NamedTempFile;

use crate::deployment::{Deployment, Setup};
use crate::machine::{Pinned, output_of};
use crate::measure::{Pass, RATE, Samples, US, Work};
use crate::redis::{DURABLE_REDIS, REDIS, Redis};
use crate::report::{Comparison, Target, Unit, count};
use crate::sdk::NAME;
use crate::{Bench, sdk};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/languages/drivers");

pub(super) struct Language {
    pub(super) name: &'static str,
    pub(super) folder: &'static str,
    command: &'static str,
    /// For 64 callers. Enough for a second or two on the slower side, and for a JIT to warm up.
    pub(super) keys: usize,
    targets: Targets,
}

/// How many times as fast as the Redis client.
struct Targets {
    concurrent: f64,
    replicas: f64,
    lone: f64,
    bulk: f64,
}

pub(super) const LANGUAGES: [Language; 5] = [
    Language {
        name: "Python, threads",
        folder: "python",
        command: "time",
        keys: 60_000,
        targets: Targets { concurrent: 5.0, replicas: 3.0, lone: 1.0, bulk: 12.0 },
    },
    Language {
        name: "Python, asyncio",
        folder: "python",
        command: "time-asyncio",
        keys: 60_000,
        targets: Targets { concurrent: 3.0, replicas: 3.0, lone: 1.0, bulk: 12.0 },
    },
    Language {
        name: "Node",
        folder: "node",
        command: "time",
        keys: 200_000,
        targets: Targets { concurrent: 2.0, replicas: 1.5, lone: 0.7, bulk: 12.0 },
    },
    Language {
        name: "Go",
        folder: "go",
        command: "time",
        keys: 200_000,
        targets: Targets { concurrent: 3.0, replicas: 2.0, lone: 0.5, bulk: 10.0 },
    },
    Language {
        name: "Java",
        folder: "java",
        command: "time",
        keys: 600_000,
        targets: Targets { concurrent: 3.0, replicas: 2.0, lone: 0.5, bulk: 6.0 },
    },
];

/// One way of calling, with its keys.
pub(super) struct Case<'a> {
    language: &'a Language,
    /// A number, or `bulk`.
    pub(super) callers: &'static str,
    added: NamedTempFile,
    absent: NamedTempFile,
    pub(super) samples: Samples,
}

pub async fn run(bench: &Bench, redis: &mut Redis) -> Result<()> {
    let capacity = bench.size(100_000_000, 5_000_000);
    fastrand::seed(1);
    let variants = Setup::variants(Spec::capacity(capacity as u64).fp_rate(RATE));
    let title = format!(
        "Thousand keys a second: 16-character keys in a filter sized for {} at 1%. Queries are of \
         absent keys. RedisBloom is always one server, and stores nothing unless the row says so.",
        count(capacity),
    );
    let table = Comparison::start(bench, title, Unit::ThousandsASecond);
    for language in LANGUAGES.iter().filter(|language| bench.wants(language.name)) {
        build_driver(language.folder)?;
        let mut concurrent = Case::new(language, "64", bench.size(language.keys, 4000))?;
        let mut lone = Case::new(language, "1", bench.size(language.keys / 4, 1000))?;
        let mut bulk = Case::new(language, "bulk", bench.size(4_000_000, 40_000))?;
        for _ in 0..bench.runs {
            for (who, setup, spec) in variants {
                let deployment = Deployment::start(bench, setup).await?;
                let name = deployment.create(1, spec).await?[0].name().to_owned();
                // Every client has one core. The replicas, which have started, have both.
                let _pinned = Pinned::this_thread(bench.cores.client)?;
                for work in [Work::Add, Work::Misses] {
                    let mut command = concurrent.command(who, work, &deployment.addresses(), &name);
                    let pass = pass_of(command.envs(deployment.variables()))?;
                    concurrent.samples.record_pass(work, who, pass, RATE)?;
                }
            }

            let _pinned = Pinned::this_thread(bench.cores.client)?;
            let (server, _) = sdk::start(bench.cores.server, capacity).await?;
            for work in [Work::Add, Work::Misses] {
                bulk.time(US, work, server.addr(), NAME)?;
                concurrent.time(US, work, server.addr(), NAME)?;
            }
            lone.time(US, Work::Misses, server.addr(), NAME)?;
            drop(server);

            redis.reserve(capacity)?;
            redis.durably(|redis| {
                bulk.time(DURABLE_REDIS, Work::Add, redis.addr(), redis.name())?;
                concurrent.time(DURABLE_REDIS, Work::Add, redis.addr(), redis.name())
            })?;
            for case in [&mut bulk, &mut concurrent, &mut lone] {
                case.time(REDIS, Work::Misses, redis.addr(), redis.name())?;
            }
        }

        let targets = &language.targets;
        for work in [Work::Misses, Work::Add] {
            concurrent.report(
                &table,
                "64 at once",
                US,
                work,
                Target::Faster(targets.concurrent),
            )?;
            for (who, setup, _) in variants {
                let target = if setup.is_replicated {
                    Target::Faster(targets.replicas)
                } else {
                    Target::None
                };
                concurrent.report(&table, who, who, work, target)?;
            }
            bulk.report(&table, "bulk", US, work, Target::Faster(targets.bulk))?;
        }
        lone.report(&table, "one caller", US, Work::Misses, Target::Faster(targets.lone))?;
    }
    Ok(())
}

/// Readies the driver in `folder`, on an optimized build of its native library if it has one.
pub(super) fn build_driver(folder: &str) -> Result<()> {
    if ["python", "node"].contains(&folder) {
        let build = ["build", "--release", "--package", &format!("bloomsmith-{folder}")];
        output_of(Command::new(env!("CARGO")).args(build))?;
    }
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().context("no target directory")?;
    for step in ["build", "link"] {
        output_of(driver(folder).arg(step).env("BLOOMSMITH_NATIVE_DIR", target.join("release")))?;
    }
    Ok(())
}

pub(super) fn driver(folder: &str) -> Command {
    let mut command = Command::new(Path::new(DRIVERS).join(folder).join("run"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("BLOOMSMITH_") {
            command.env_remove(name);
        }
    }
    command
}

impl<'a> Case<'a> {
    pub(super) fn new(language: &'a Language, callers: &'static str, keys: usize) -> Result<Self> {
        let (added, absent) = (file_of_keys(keys)?, file_of_keys(keys)?);
        Ok(Self { language, callers, added, absent, samples: Samples::default() })
    }

    pub(super) fn time(
        &mut self,
        who: &str,
        work: Work,
        address: &str,
        filter: &str,
    ) -> Result<()> {
        let pass = pass_of(&mut self.command(who, work, address, filter))?;
        self.samples.record_pass(work, who, pass, RATE)
    }

    fn command(&self, who: &str, work: Work, address: &str, filter: &str) -> Command {
        let side = if who.starts_with(REDIS) { "redis" } else { "bloomsmith" };
        let (verb, file) =
            if work == Work::Add { ("add", &self.added) } else { ("contains", &self.absent) };
        let mut command = driver(self.language.folder);
        command.args([self.language.command, side, verb, self.callers, address, filter]);
        command.arg(file.path());
        command
    }

    fn report(
        &self,
        table: &Comparison<'_>,
        title: &str,
        who: &str,
        work: Work,
        target: Target,
    ) -> Result<()> {
        let (peer, verb) =
            if work == Work::Add { (DURABLE_REDIS, "adds") } else { (REDIS, "queries") };
        let [ours, theirs] = [who, peer].map(|who| self.samples.best(work, who));
        let title = format!("{}: {title}, {verb}", self.language.name);
        table.row(title, ours?, theirs?, target);
        Ok(())
    }
}

/// Runs one of a driver's timings.
pub(super) fn pass_of(command: &mut Command) -> Result<Pass> {
    let printed = output_of(command)?;
    let [keys, yes, seconds] = printed.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("{command:?} printed {printed:?}");
    };
    let elapsed = Duration::try_from_secs_f64(seconds.parse()?)?;
    Ok(Pass { keys: keys.parse()?, yes: yes.parse()?, elapsed })
}

/// Random keys of 16 hex digits, one a line.
pub(super) fn file_of_keys(count: usize) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    let mut lines = BufWriter::new(file.as_file());
    for _ in 0..count {
        writeln!(lines, "{:016x}", fastrand::u64(..))?;
    }
    lines.flush()?;
    drop(lines);
    Ok(file)
}
