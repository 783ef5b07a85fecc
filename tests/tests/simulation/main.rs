//! Whole clusters of the real server, on simulated disks, clocks and networks.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SIM_SEEDS` | How many seeds to run. Too few to meet every kind of event is a failure | 60 |
//! | `SIM_SHARDS` | 1, 2 or 1to2, to run all seeds on so many shards | 1, and a twelfth as many on each other |
//! | `SIM_FIRST_SEED` | The first of them | 0 |
//! | `SIM_SEED` | Run only this seed, and print its faults and the servers' logs (`RUST_LOG`) | |
//! | `SIM_PLANT` | With `SIM_SEED`, a fault to plant | |
//!
//! Each seed has a process to itself, because tokio and openraft draw on random numbers that can
//! be seeded only there. It repeats exactly for as long as the code is the same.

// A helper that cannot do its job fails the seed.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod calls;
mod checks;
mod cluster;
mod faults;
mod filters;
mod history;
mod machine;
mod mishaps;
mod operator;
mod outcome;
mod seed;
mod workload;

use std::ops::Range;
use std::process::{Command, ExitCode, Stdio};
use std::str::FromStr;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use outcome::{Tally, Totals};
use seed::{Layout, Plant};

/// A seed that spins never lets its simulated time run out.
const LONGEST_SEED: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(2);

const DEFAULT_SEEDS: u64 = 60;

/// A seed takes longer on shards, so only one in this many runs there too.
const SEEDS_PER_SHARDED_SEED: u64 = 12;

/// A planted fault must show within this many seeds.
const SEEDS_TO_CATCH: u64 = 40;

fn main() -> ExitCode {
    simulate()
        .inspect_err(|error| eprintln!("{error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn simulate() -> anyhow::Result<()> {
    let layout = setting::<Layout>("SIM_SHARDS")?;
    if let Some(seed) = setting("SIM_SEED")? {
        let plant = setting::<String>("SIM_PLANT")?.map(|name| Plant::named(&name)).transpose()?;
        let layout = plant.map(Plant::layout).or(layout).unwrap_or(Layout::Unsharded);
        println!("{}", serde_json::to_string(&seed::run(seed, layout, plant)?)?);
        return Ok(());
    }
    if !is_selected(std::env::args().skip(1)) {
        eprintln!("simulation: filtered out by the arguments");
        return Ok(());
    }

    let first: u64 = setting("SIM_FIRST_SEED")?.unwrap_or(0);
    let count = setting("SIM_SEEDS")?.unwrap_or(DEFAULT_SEEDS);

    let mut plants = Plant::ALL.to_vec();
    plants.retain(|plant| layout.is_none_or(|it| it == plant.layout()));
    for caught in in_parallel(0..plants.len() as u64, |at| catch(plants[at as usize])) {
        println!("{}", caught?);
    }
    if let Some(layout) = layout {
        return sweep(first..first + count, layout);
    }
    sweep(first..first + count, Layout::Unsharded)?;
    let sharded_seeds = first..first + count.div_ceil(SEEDS_PER_SHARDED_SEED);
    sweep(sharded_seeds.clone(), Layout::TwoShards)?;
    sweep(sharded_seeds, Layout::SecondShardAdded)
}

fn sweep(seeds: Range<u64>, layout: Layout) -> anyhow::Result<()> {
    let first = seeds.start;
    let setting = format!("SIM_SHARDS={}", layout.name());
    let report = |seed| {
        let outcome = run(seed, layout, None);
        outcome.inspect_err(|it| println!("{setting} SIM_SEED={seed} failed: {it:#}"))
    };
    let mut totals = Totals::default();
    let mut failed = Vec::new();
    for (seed, outcome) in seeds.clone().zip(in_parallel(seeds, report)) {
        let Ok(tally) = outcome else {
            failed.push(seed);
            continue;
        };
        if seed == first {
            ensure!(run(seed, layout, None)? == tally, "seed {seed} did not repeat exactly");
        }
        totals.add(&tally);
    }
    println!("{totals} with {setting}");
    ensure!(failed.is_empty(), "these seeds failed with {setting}: {failed:?}");
    totals.check(layout)
}

/// Whether the usual harness, given these arguments of `cargo test`, would run a test of this name.
fn is_selected(mut args: impl Iterator<Item = String>) -> bool {
    let matches = |filter: &String| "simulation".contains(filter.as_str());
    let mut filters = Vec::new();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--list" | "--ignored" => return false,
            "--skip" => {
                let skipped = args.next();
                if skipped.as_ref().is_some_and(matches) {
                    return false;
                }
            }
            // The value of such an option is no filter.
            "--test-threads" | "--color" | "--format" | "--logfile" => drop(args.next()),
            option if option.starts_with('-') => {}
            _ => filters.push(arg),
        }
    }
    filters.is_empty() || filters.iter().any(matches)
}

/// The result of `work` for each of `numbers`, in order, on a thread for each core.
fn in_parallel<T: Send>(numbers: Range<u64>, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let numbers = Mutex::new(numbers);
    let next = || numbers.lock().unwrap().next();
    let mut results: Vec<(u64, T)> = thread::scope(|scope| {
        let worker = || std::iter::from_fn(next).map(|it| (it, work(it))).collect::<Vec<_>>();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Says in which seed `plant` first breaks the promise that it should, and how.
fn catch(plant: Plant) -> anyhow::Result<String> {
    for seed in 0..SEEDS_TO_CATCH {
        let outcome = run(seed, plant.layout(), Some(plant));
        let report = outcome.err().map(|it| it.to_string()).unwrap_or_default();
        if let Some(line) = report.lines().find(|line| line.contains(plant.symptom())) {
            return Ok(format!("planted {}: caught by seed {seed}: {line}", plant.name()));
        }
    }
    bail!("no seed below {SEEDS_TO_CATCH} caught the planted {}", plant.name())
}

fn run(seed: u64, layout: Layout, plant: Option<Plant>) -> anyhow::Result<Tally> {
    let output = tempfile::NamedTempFile::new()?;
    let errors = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(std::env::current_exe()?)
        .env_remove("SIM_PLANT")
        .envs([("SIM_SEED", &*seed.to_string()), ("RUST_LOG", "off"), ("RUST_BACKTRACE", "0")])
        .env("SIM_SHARDS", layout.name())
        .envs(plant.map(|plant| ("SIM_PLANT", plant.name())))
        .stdin(Stdio::null())
        .stdout(output.reopen()?)
        .stderr(errors.reopen()?)
        .spawn()?;
    for _ in 0..LONGEST_SEED.as_millis() / POLL.as_millis() {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{}", std::fs::read_to_string(errors)?.trim());
            return Ok(serde_json::from_reader(output)?);
        }
        thread::sleep(POLL);
    }
    child.kill()?;
    child.wait()?;
    bail!("it was still running after {LONGEST_SEED:?}")
}

fn setting<T: FromStr>(name: &str) -> anyhow::Result<Option<T>> {
    let parse = |it: String| it.parse().ok().with_context(|| format!("{name} cannot be {it:?}"));
    std::env::var(name).ok().map(parse).transpose()
}
