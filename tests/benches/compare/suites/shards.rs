//! What sharding costs: processor time, the libraries' speed, bytes between servers, and refilling
//! a lost replica.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bloomsmith_client::{Filter, Spec};
use bloomsmith_tests::cluster::Cluster;
use bytesize::ByteSize;

use super::languages::{Case, LANGUAGES, build_driver};
use crate::keys::{self, BATCH, Keys};
use crate::machine::cpu_time;
use crate::measure::{RATE, Samples, Work};
use crate::report::{self, Unit, count, judge, round};
use crate::sdk::NAME;
use crate::{Bench, sdk};

const UNSHARDED: Layout = Layout { shards: 1, replicas: 1 };
const ON_ONE_SERVER_EACH: [Layout; 4] = [
    UNSHARDED,
    Layout { shards: 2, replicas: 1 },
    Layout { shards: 4, replicas: 1 },
    Layout { shards: 8, replicas: 1 },
];
const REPLICATED: [Layout; 2] =
    [Layout { shards: 1, replicas: 3 }, Layout { shards: 2, replicas: 3 }];

const MOST_TIMES_UNSHARDED: f64 = 2.0;
const CALLERS: usize = 64;

#[derive(Clone, Copy)]
struct Layout {
    shards: usize,
    replicas: usize,
}

pub async fn run(bench: &Bench) -> Result<()> {
    if bench.wants("processor time") {
        processor_time(bench).await?;
    }
    if bench.wants("libraries") {
        libraries(bench).await?;
    }
    if bench.wants("bytes") {
        bytes_between_servers(bench).await?;
    }
    if bench.wants("refill") {
        refill(bench).await?;
    }
    Ok(())
}

async fn processor_time(bench: &Bench) -> Result<()> {
    let capacity = bench.size(400_000_000, 10_000_000);
    let streamed = bench.size(30_000_000, 100_000);
    let called = bench.size(200_000, 2000);
    let mut keys = Keys::random(streamed + called, streamed);
    let for_calls =
        Keys { present: keys.present.split_off(streamed), absent: keys.absent[..called].into() };
    let (mut in_bulk, mut one_by_one) = (Samples::default(), Samples::default());
    for _ in 0..bench.runs {
        for layout in ON_ONE_SERVER_EACH.into_iter().chain(REPLICATED) {
            let cluster = layout.start(Cluster::plan(layout.servers())).await;
            let filter = create(&cluster, capacity).await?;
            for work in Work::ALL {
                let streaming = sdk::streamed(&filter, work, work.keys(&keys));
                let (pass, seconds) = layout.cpu_seconds(&cluster, streaming).await?;
                pass.check(work, RATE)?;
                in_bulk.record(work, &layout.name(), seconds / pass.keys as f64);

                let calling = sdk::calls(&filter, work, work.keys(&for_calls), CALLERS);
                let (pass, seconds) = layout.cpu_seconds(&cluster, calling).await?;
                pass.check(work, RATE)?;
                one_by_one.record(work, &layout.name(), seconds / pass.keys as f64);
            }
        }
    }
    let title = format!(
        "Nanoseconds of processor time for a key, summed over all servers, and its ratio to that of \
         one shard. {} keys are streamed in batches of {} to one server, for a filter of {}.",
        count(streamed),
        count(BATCH),
        count(capacity)
    );
    print_times(bench, &title, &in_bulk, Some(MOST_TIMES_UNSHARDED))?;
    print_times(
        bench,
        &format!("The same for one key a call, from {CALLERS} callers."),
        &one_by_one,
        None,
    )
}

fn print_times(bench: &Bench, title: &str, samples: &Samples, most: Option<f64>) -> Result<()> {
    report::table(title, &["Servers", "Add", "Hits", "Misses", "Target"]);
    for layouts in [&ON_ONE_SERVER_EACH[..], &REPLICATED] {
        for layout in layouts {
            let (mut cells, mut worst) = (Vec::new(), 0.0_f64);
            for work in Work::ALL {
                let ours = samples.best(work, &layout.name())?;
                let ratio = ours.median() / samples.best(work, &layouts[0].name())?.median();
                cells.push(format!("{}, {}x", Unit::Nanoseconds.show(ours), round(ratio)));
                worst = worst.max(ratio);
            }
            let most = most.filter(|_| layout.shards > 1);
            let target = most.map(|most| judge(bench, format!("within {most}x"), worst <= most));
            report::row(&[&layout.name(), &cells.join(" | "), &target.unwrap_or_default()]);
        }
    }
    Ok(())
}

async fn libraries(bench: &Bench) -> Result<()> {
    let capacity = bench.size(100_000_000, 1_000_000);
    let works = [Work::Add, Work::Misses];
    let [unsharded, sharded] = REPLICATED.map(Layout::name);
    let title = format!(
        "Thousand keys a second through each library, on {unsharded} and on {sharded}: 16-character \
         keys in a filter for {}.",
        count(capacity)
    );
    let mut rows = Vec::new();
    for language in &LANGUAGES {
        build_driver(language.folder)?;
        let mut cases = [
            Case::new(language, "1", bench.size(language.keys / 30, 200))?,
            Case::new(language, "64", bench.size(language.keys, 2000))?,
            Case::new(language, "bulk", bench.size(4_000_000, 20_000))?,
        ];
        for layout in (0..bench.runs).flat_map(|_| REPLICATED) {
            let cluster = layout.start(Cluster::plan(layout.servers())).await;
            create(&cluster, capacity).await?;
            let addresses = cluster.addrs(0..layout.servers());
            for case in &mut cases {
                for work in works {
                    case.time(&layout.name(), work, &addresses, NAME)?;
                }
            }
        }
        for case in cases {
            let mut cells = vec![language.name.to_owned(), case.callers.to_owned()];
            for (work, who) in works.into_iter().flat_map(|it| [(it, &unsharded), (it, &sharded)]) {
                cells.push(Unit::ThousandsASecond.show(case.samples.best(work, who)?));
            }
            rows.push(cells.join(" | "));
        }
    }
    report::table(&title, &["Library", "Callers", "Add", "Sharded", "Misses", "Sharded"]);
    rows.iter().for_each(|row| report::row(&[row]));
    Ok(())
}

async fn bytes_between_servers(bench: &Bench) -> Result<()> {
    let count_of_keys = bench.size(2_000_000, 50_000);
    let keys = Keys::random(count_of_keys, count_of_keys);
    let title = "Bytes for a key that all servers send each other, without TCP's headers. One run.";
    report::table(title, &["Servers", "Add", "Hits", "Misses"]);
    for layout in ON_ONE_SERVER_EACH.into_iter().skip(1).chain(REPLICATED) {
        let cluster = layout.start(Cluster::plan(layout.servers()).with_network()).await;
        let filter = create(&cluster, 5 * count_of_keys).await?;
        let mut cells = Vec::new();
        for work in Work::ALL {
            let before = cluster.network().bytes();
            sdk::streamed(&filter, work, work.keys(&keys)).await?.check(work, RATE)?;
            cells.push(round((cluster.network().bytes() - before) as f64 / count_of_keys as f64));
        }
        report::row(&[&layout.name(), &cells.join(" | ")]);
    }
    Ok(())
}

async fn refill(bench: &Bench) -> Result<()> {
    let layout = REPLICATED[1];
    let mut cluster = layout.start(Cluster::plan(layout.servers())).await;
    // Full, since lines with few bits are sent in a shorter form.
    let capacity = bench.size(800_000_000, 500_000);
    let filter = create(&cluster, capacity).await?;
    filter.bulk_add(keys::random().take(capacity)).await?;
    let part_bytes = filter.info().await?.size_bytes / 2;
    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        cluster.settle_shards(0..6).await;
        cluster[5].wipe();
        let start = Instant::now();
        cluster.restart(5);
        cluster.until_status(5, "the replica to be ready", |status| status.ready).await;
        samples.record("refill", "seconds", start.elapsed().as_secs_f64());
    }
    let sample = keys::random().take(capacity.min(1_000_000));
    let answers = cluster.local(5, NAME).await.contains_all(sample).await?;
    ensure!(!answers.contains(&false), "a false negative after a refill");

    let title = format!("A replica with an empty disk, whose part is {}.", ByteSize(part_bytes));
    report::table(title, &["Seconds until it is ready", "MB a second"]);
    let seconds = samples.best("refill", "seconds")?;
    report::row(&[
        &Unit::Seconds.show(seconds),
        &round(part_bytes as f64 / 1e6 / seconds.median()),
    ]);
    Ok(())
}

async fn create(cluster: &Cluster, capacity: usize) -> Result<Filter> {
    Ok(cluster.client(0).await.create(NAME, Spec::capacity(capacity as u64).fp_rate(RATE)).await?)
}

impl Layout {
    fn servers(self) -> usize {
        self.shards * self.replicas
    }

    fn name(self) -> String {
        format!("{} of {}", self.shards, self.replicas)
    }

    /// One shard is started without `--shards`.
    async fn start(self, mut cluster: Cluster) -> Cluster {
        match (self.shards, self.replicas) {
            (1, 1) => {
                cluster.launch(0, 0..0, &[]);
                cluster
            }
            (1, _) => cluster.start().await,
            (shards, _) => cluster.start_sharded(shards, &[]).await,
        }
    }

    /// The outcome of `work`, and the seconds that all servers spent meanwhile.
    async fn cpu_seconds<T>(
        self,
        cluster: &Cluster,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, f64)> {
        let spent = || -> Result<Duration> {
            (0..self.servers()).map(|server| cpu_time(cluster[server].pid())).sum()
        };
        let before = spent()?;
        let outcome = work.await?;
        Ok((outcome, (spent()? - before).as_secs_f64()))
    }
}
