//! Backup and restore of many small filters on three replicas, against making them from their keys.

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use bloomsmith_client::{Client, KeyType, Spec};
use bloomsmith_tests::bloomsmith;
use bloomsmith_tests::cluster::Cluster;
use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;

use crate::Bench;
use crate::machine::output_of;
use crate::measure::{Samples, US, timed};
use crate::report::{Comparison, Target, Unit, count};

const CAPACITY: usize = 1000;

/// A restore costs the same for both, while adding a few keys is much quicker than filling up.
const KEYS_A_FILTER: [usize; 2] = [10, CAPACITY];

/// As many calls as one connection carries.
const AT_ONCE: usize = 256;

const FROM_KEYS: &str = "Creating and filling them";

pub async fn run(bench: &Bench) -> Result<()> {
    for keys in KEYS_A_FILTER {
        if bench.wants(&format!("{keys} keys")) {
            compare(bench, keys).await?;
        }
    }
    Ok(())
}

async fn compare(bench: &Bench, keys: usize) -> Result<()> {
    let filters = bench.size(5000, 100);
    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        let dir = TempDir::new()?;
        let source = Cluster::plan(3).start().await;
        let client = Client::connect(source.addrs(0..3)).await?;
        let ((), fill) = timed(for_each(filters, async |at| fill(&client, at, keys).await)).await?;
        samples.record("fill", FROM_KEYS, fill);
        samples.record("backup", US, time_command(&source.addrs(0..3), "backup", dir.path())?);
        drop(source);

        let target = Cluster::plan(3).start().await;
        samples.record("restore", US, time_command(&target.addrs(0..3), "restore", dir.path())?);
        let client = Client::connect(target.addrs(0..3)).await?;
        for_each(filters, async |at| check(&client, at, keys).await).await?;
    }
    let title = format!(
        "Seconds for {} filters with {} keys each. They are created and filled {AT_ONCE} at a time.",
        count(filters),
        count(keys)
    );
    let table = Comparison::start(bench, title, Unit::Seconds);
    let fill = samples.best("fill", FROM_KEYS)?;
    table.row("backup", samples.best("backup", US)?, fill, Target::None);
    table.row("restore", samples.best("restore", US)?, fill, Target::Within(2.0));
    Ok(())
}

async fn for_each(filters: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    stream::iter(0..filters).map(|at| work(at)).buffer_unordered(AT_ONCE).try_collect().await
}

fn name(at: usize) -> String {
    format!("small-{at}")
}

fn keys_of(at: usize, keys: usize) -> Range<usize> {
    at * keys..(at + 1) * keys
}

async fn fill(client: &Client, at: usize, keys: usize) -> Result<()> {
    let spec = Spec::capacity(CAPACITY as u64).key_type(KeyType::Int64);
    client.create(name(at), spec).await?.add_all(keys_of(at, keys)).await?;
    Ok(())
}

async fn check(client: &Client, at: usize, keys: usize) -> Result<()> {
    let found = client.filter(name(at)).contains_all(keys_of(at, keys)).await?;
    ensure!(!found.contains(&false), "a false negative");
    Ok(())
}

pub(super) fn time_command(servers: &str, command: &str, dir: &Path) -> Result<f64> {
    let start = Instant::now();
    output_of(bloomsmith().args(["--server", servers, command]).arg(dir))?;
    Ok(start.elapsed().as_secs_f64())
}
