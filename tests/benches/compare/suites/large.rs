//! Moving a 1 GiB filter. Two servers and the client share all cores, and the disk of `TMPDIR`.

use std::fs::{self, File};
use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bloomsmith_client::{Client, Digest, FileFormat, Filter, ImportOptions, MergeFrom, Spec};
use bloomsmith_tests::Server;
use bytesize::{ByteSize, MIB};
use tokio::task::JoinSet;

use super::restart;
use crate::keys::{self, Key};
use crate::measure::{Samples, US, Work};
use crate::report::{self, Comparison, Target, Unit, count, judge};
use crate::{Bench, machine, sdk};

pub const NAME: &str = "large";
const COPY: &str = "copying and syncing the file";
const QUERY_PERIOD: Duration = Duration::from_millis(1);
const LATENCIES: [(&str, f64); 3] = [("median", 0.5), ("p99", 0.99), ("slowest", 1.0)];
const P99_TARGET: Duration = Duration::from_millis(5);

/// The filter that travels.
pub struct Original {
    spec: Spec,
    pub keys: Vec<Key>,
    pub digest: Digest,
    pub bytes: u64,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let spec = Spec::raw(bench.size(1024, 64) as u64 * MIB * 8, 8);
    let keys: Vec<Key> = keys::random().take(bench.size(30_000_000, 1_000_000)).collect();
    let peer = Server::start();
    let source = Client::connect(peer.addr()).await?.create(NAME, spec).await?;
    sdk::streamed(&source, Work::Add, &keys).await?;
    let (digest, bytes) = (source.digest().await?, source.info().await?.size_bytes);
    let original = Original { spec, keys, digest, bytes };

    let (mut samples, mut merged) = (Samples::default(), None);
    for _ in 0..bench.runs {
        drop(merged.take());
        let dir = tempfile::tempdir()?;
        let file = dir.path().join("export");
        samples.record("export", US, timed(export(&source, &file)).await?.1);
        samples.record("export", "peak", machine::peak_memory(peer.pid())? as f64);
        samples.record("copy", COPY, timed(async { copy(&file) }).await?.1);
        import(&mut samples, &original, &file).await?;
        merged = Some(merge(&mut samples, &original, &peer).await?);
    }
    drop(peer);
    report(bench, &original, &samples)?;
    restart::run(bench, &original, merged.context("no run was made")?).await
}

/// The outcome of `work` and its seconds, starting from a disk with nothing left to write.
async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    rustix::fs::syncfs(File::open(std::env::temp_dir())?)?;
    let start = Instant::now();
    Ok((work.await?, start.elapsed().as_secs_f64()))
}

async fn export(source: &Filter, path: &Path) -> Result<()> {
    let mut file = tokio::fs::File::create(path).await?;
    source.export_to(&mut file, FileFormat::Native).await?;
    Ok(file.sync_all().await?)
}

fn copy(path: &Path) -> Result<()> {
    let copy = path.with_extension("copy");
    fs::copy(path, &copy)?;
    Ok(File::open(copy)?.sync_all()?)
}

async fn import(samples: &mut Samples, original: &Original, path: &Path) -> Result<()> {
    let server = Server::start();
    let (client, file) =
        (Client::connect(server.addr()).await?, tokio::fs::File::open(path).await?);
    let import = async { Ok(client.import(NAME, file, ImportOptions::native()).await?) };
    samples.record("import", US, timed(import).await?.1);
    ensure!(client.filter(NAME).digest().await? == original.digest, "the import changed the bits");
    samples.record("import", "peak", machine::peak_memory(server.pid())? as f64);
    Ok(())
}

/// Merges into a filter of a new server, which has a tenth of the keys already.
async fn merge(samples: &mut Samples, original: &Original, peer: &Server) -> Result<Server> {
    let server = Server::start();
    let target = Client::connect(server.addr()).await?.create(NAME, original.spec).await?;
    sdk::streamed(&target, Work::Add, &original.keys[..original.keys.len() / 10]).await?;
    let small = Client::connect(server.addr()).await?.create("small", Spec::capacity(1000)).await?;
    small.add("key").await?;

    let merge = async { Ok(target.merge(MergeFrom::new(NAME).peer(peer.addr())).await.map(drop)?) };
    let (mut latencies, seconds) = timed(query_during(&small, merge)).await?;
    ensure!(target.digest().await? == original.digest, "the merge gave other bits than the peer's");
    samples.record("merge", US, seconds);
    samples.record("merge", "peak", machine::peak_memory(server.pid())? as f64);
    latencies.sort();
    for (name, share) in LATENCIES {
        let rank = (latencies.len() as f64 * share).ceil() as usize;
        let latency = latencies.get(rank.saturating_sub(1)).context("no query was made")?;
        samples.record(name, US, latency.as_secs_f64());
    }
    Ok(server)
}

/// The latencies of queries made while `work` runs. They start on a schedule and do not wait for
/// each other, so that a stall counts for every query that it would delay.
async fn query_during(
    filter: &Filter,
    work: impl Future<Output = Result<()>>,
) -> Result<Vec<Duration>> {
    let (mut work, mut queries) = (pin!(work), JoinSet::new());
    let mut schedule = tokio::time::interval(QUERY_PERIOD);
    loop {
        tokio::select! {
            outcome = &mut work => break outcome?,
            _ = schedule.tick() => {}
        }
        let (filter, start) = (filter.clone(), Instant::now());
        queries.spawn(async move {
            ensure!(filter.contains("key").await?, "a false negative during the merge");
            Ok(start.elapsed())
        });
    }
    queries.join_all().await.into_iter().collect()
}

fn report(bench: &Bench, original: &Original, samples: &Samples) -> Result<()> {
    let (size, keys) = (ByteSize(original.bytes), count(original.keys.len()));
    let title = format!("Seconds to move a filter of {size} with {keys} keys. Digests are equal.");
    let table = Comparison::start(bench, title, Unit::Seconds);
    let copy = samples.best("copy", COPY)?;
    table.row("export to a synced file", samples.best("export", US)?, copy, Target::None);
    table.row("import", samples.best("import", US)?, copy, Target::None);
    table.row("merge from a peer", samples.best("merge", US)?, copy, Target::Within(2.0));

    let title = "Milliseconds for a one-key query of another filter during the merge.";
    report::table(title, &["Query", US, "Target"]);
    for (name, _) in LATENCIES {
        let latency = samples.best(name, US)?;
        let met = latency.median() < P99_TARGET.as_secs_f64();
        let target = (name == "p99").then(|| judge(bench, format!("under {P99_TARGET:?}"), met));
        report::row(&[&name, &Unit::Milliseconds.show(latency), &target.unwrap_or_default()]);
    }
    report_peaks(bench, original, samples, &["export", "import", "merge"])
}

/// The highest resident memory of the server in each of `works`, over all runs.
pub fn report_peaks(
    bench: &Bench,
    original: &Original,
    samples: &Samples,
    works: &[&str],
) -> Result<()> {
    let allowed = (original.bytes + original.bytes / 10 + 64 * MIB) as f64;
    let show = |bytes: f64| format!("{:.0} MiB", bytes / MIB as f64);
    let title = "Peak resident memory, against the filter's bytes plus 10% plus 64 MiB.";
    report::table(title, &["Work", US, "Target"]);
    for work in works {
        let (_, peak) = samples.best(work, "peak")?.range();
        report::row(&[work, &show(peak), &judge(bench, show(allowed), peak <= allowed)]);
    }
    Ok(())
}
