//! Runs bloomsmith and its peers in turn, on the same keys and cores, checks every answer and
//! prints Markdown tables. Needs Linux and two cores.
//!
//! ```text
//! cargo bench -p bloomsmith-tests --bench compare -- [SUITE...] [--redis HOST:PORT] [--runs N]
//! ```
//!
//! A wrong answer or an exceeded false-positive rate fails the run. A missed target is only marked.

mod chart;
mod deployment;
mod keys;
mod machine;
mod measure;
mod redis;
mod report;
mod sdk;
mod suites;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use machine::Cores;
use redis::Redis;

/// Compares bloomsmith with its peers.
#[derive(Parser)]
#[command(name = "compare")]
struct Options {
    /// The suites to run [default: all]
    #[arg(value_name = "SUITE")]
    suites: Vec<Suite>,
    /// A running RedisBloom or valkey-bloom that nothing else uses: its persistence settings and its cores are
    /// changed, and put back at the end unless the run is interrupted
    #[arg(long, value_name = "HOST:PORT")]
    redis: Option<String>,
    /// How many times to measure each figure
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,
    /// Run only the rows of the matrix, the languages, or the tables of other suites whose names contain one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ';')]
    only: Vec<String>,
    /// Draw the matrix into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Shrink the sizes, to check that the suites work. Targets are not judged
    #[arg(long)]
    quick: bool,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Suite {
    /// The filter crate against fastbloom and sbbf-rs-safe
    Kernel,
    /// The filter crate against Guava
    Guava,
    /// Measured false-positive rates
    Rate,
    /// Streams and single calls against RedisBloom
    Stream,
    /// Filters, keys, batches, replicas and TLS, varied one at a time, against RedisBloom
    Matrix,
    /// The command line against `redis-cli --pipe`, which must be on PATH
    Cli,
    /// The command line on CSV and JSON Lines, against `awk` and `jq`
    Records,
    /// The libraries against each language's usual Redis client. Needs the four toolchains
    Languages,
    /// The server's processor time for a unary call from grpc-go, against a handler that does nothing
    Unary,
    /// Ten times the keys, the filters and the clients
    Scale,
    /// A filter far past its capacity, against RedisBloom
    Growth,
    /// Export, import, merge and restart of a 1 GiB filter
    Large,
    /// Three replicas: speed against RedisBloom, outages, healing and the cost of repair
    Replicas,
    /// The writer of three replicas: round trips, creates, and pauses when it is lost
    Writer,
    /// Backup and restore of many small filters, on three replicas
    Backup,
    /// A filter for each of many tenants: first adds against RedisBloom, memory, restart and backup
    Tenants,
    /// A filter that was imported from RedisBloom, against that RedisBloom
    Imports,
    /// Search over 50 filters, against a pipeline to RedisBloom. Needs Python
    Search,
    /// Copies: one key in process, how soon an add arrives, and what they cost the server
    Copies,
    /// Merging again from a peer, and two clusters that follow each other
    Regions,
    /// Shards: processor time and bytes for a key, and refilling a lost replica
    Shards,
}

/// What every suite is given.
struct Bench {
    runs: usize,
    quick: bool,
    cores: Cores,
    only: Vec<String>,
    chart: Option<PathBuf>,
}

impl Bench {
    /// A size, or its stand-in under `--quick`.
    fn size(&self, full: usize, quick: usize) -> usize {
        if self.quick { quick } else { full }
    }

    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|text| name.contains(text))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if !options.bench {
        eprintln!("skipped: run this with `cargo bench`");
        return Ok(ExitCode::SUCCESS);
    }
    let Options { suites, redis, runs, only, chart, quick, .. } = options;
    let bench = Bench { runs: runs.get(), quick, cores: Cores::choose()?, only, chart };
    println!("{}. Medians of {} runs, with their range.", machine::describe()?, bench.runs);
    if bench.quick {
        println!("\nSizes are shrunk by `--quick`, so targets are not judged.");
    }

    let mut status = ExitCode::SUCCESS;
    let suites = if suites.is_empty() { Suite::value_variants() } else { &suites };
    for &suite in suites {
        println!("\n## {suite:?}");
        let start = Instant::now();
        match run(suite, &bench, redis.as_deref()).await {
            Ok(()) => eprintln!("{suite:?} took {:.0?}", start.elapsed()),
            Err(error) => {
                eprintln!("{suite:?} failed: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

async fn run(suite: Suite, bench: &Bench, redis: Option<&str>) -> Result<()> {
    let connect = |addr| Redis::connect(addr, bench.cores.server);
    match (suite, redis) {
        (Suite::Kernel, _) => suites::kernel::run(bench),
        (Suite::Guava, _) => suites::guava::run(bench),
        (Suite::Rate, _) => suites::rate::run(bench),
        (Suite::Records, _) => suites::records::run(bench).await,
        (Suite::Unary, _) => suites::unary::run(bench).await,
        (Suite::Large, _) => suites::large::run(bench).await,
        (Suite::Scale, _) => suites::scale::run(bench).await,
        (Suite::Replicas, _) => suites::replicas::run(bench, redis.map(connect).transpose()?).await,
        (Suite::Writer, _) => suites::replicas::writer::run(bench).await,
        (Suite::Backup, _) => suites::backup::run(bench).await,
        (Suite::Tenants, _) => suites::tenants::run(bench, redis.map(connect).transpose()?).await,
        (Suite::Copies, _) => suites::copies::run(bench, redis.map(connect).transpose()?).await,
        (Suite::Regions, _) => suites::regions::run(bench).await,
        (Suite::Shards, _) => suites::shards::run(bench).await,
        (Suite::Growth, Some(addr)) => suites::growth::run(bench, &mut connect(addr)?).await,
        (Suite::Matrix, Some(addr)) => suites::matrix::run(bench, &mut connect(addr)?).await,
        (Suite::Cli, Some(addr)) => suites::cli::run(bench, &mut connect(addr)?).await,
        (Suite::Languages, Some(addr)) => suites::languages::run(bench, &mut connect(addr)?).await,
        (Suite::Imports, Some(addr)) => suites::imports::run(bench, &mut connect(addr)?).await,
        (Suite::Search, Some(addr)) => suites::search::run(bench, &mut connect(addr)?).await,
        (Suite::Stream, Some(addr)) => {
            let mut redis = connect(addr)?;
            suites::stream::run(bench, &mut redis).await?;
            suites::calls::run(bench, &mut redis).await
        }
        (_, None) => {
            println!("\nSkipped: this suite needs a running RedisBloom, given by `--redis`.");
            Ok(())
        }
    }
}
