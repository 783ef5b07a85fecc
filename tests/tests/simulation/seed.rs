//! One seed, from empty disks to a checked history.

use std::ops::Range;
use std::rc::Rc;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use bloomsmith::platform::Safeguard;
use futures_util::FutureExt;
use rand::SeedableRng;
use tokio::time::{sleep, timeout};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::{format::Writer, time::FormatTime};

use crate::calls::Client;
use crate::cluster::Cluster;
use crate::operator::{self, Story};
use crate::outcome::Tally;
use crate::workload::{Regions, Revocations};
use crate::{checks, faults, workload};

/// A message takes one to three of these.
const TICK: Duration = Duration::from_millis(5);

/// Faults and calls go on for at least this long.
const STORM: Duration = Duration::from_secs(10);

/// Once faults have ended, a cluster that needs longer than this is stuck.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(40);

/// Whether the servers run with `--shards`.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Unsharded,
    TwoShards,
    /// An unsharded cluster becomes the first of two shards, during the faults.
    SecondShardAdded,
}

impl Layout {
    /// At the end.
    pub fn shard_count(self) -> u16 {
        match self {
            Self::Unsharded => 1,
            Self::TwoShards | Self::SecondShardAdded => 2,
        }
    }

    /// Its value of `SIM_SHARDS`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unsharded => "1",
            Self::TwoShards => "2",
            Self::SecondShardAdded => "1to2",
        }
    }
}

impl FromStr for Layout {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let mut all = [Self::Unsharded, Self::TwoShards, Self::SecondShardAdded].into_iter();
        all.find(|it| it.name() == name).ok_or(())
    }
}

/// A fault that the checks must catch. The first three are made from the outside.
#[derive(Clone, Copy, PartialEq)]
pub enum Plant {
    /// Queries ask one replica, and are judged as if they had asked a majority.
    LocalRead,
    /// Adds return once one replica has them, and are judged as if a majority had.
    EarlyAck,
    /// A wiped disk keeps its identity, catalog, marks and Raft log, so it counts at once.
    WipedVoter,
    /// Replicas count for a writer whose term is over.
    UnfencedWriter,
    /// A new writer decides from its own bits.
    StaleWriter,
    /// A new writer leaves no room for the bits of the one before.
    OverfilledLayer,
    /// Adds are acknowledged without a lease, so they do not put off an idle filter's expiry.
    UnleasedAdd,
    /// A replica answers by its own policies and templates.
    StaleRules,
    /// A replica gives a subscriber a mark from its own bits.
    EarlyMark,
    /// A rename leaves the parts of the filter that it replaces on the other shards.
    LeftoverPart,
}

impl Plant {
    pub const ALL: [Self; 10] = [
        Self::LocalRead,
        Self::EarlyAck,
        Self::WipedVoter,
        Self::UnfencedWriter,
        Self::StaleWriter,
        Self::OverfilledLayer,
        Self::UnleasedAdd,
        Self::StaleRules,
        Self::EarlyMark,
        Self::LeftoverPart,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::LocalRead => "local-read",
            Self::EarlyAck => "early-ack",
            Self::WipedVoter => "wiped-voter",
            Self::UnfencedWriter => "unfenced-writer",
            Self::StaleWriter => "stale-writer",
            Self::OverfilledLayer => "overfilled-layer",
            Self::UnleasedAdd => "unleased-add",
            Self::StaleRules => "stale-rules",
            Self::EarlyMark => "early-mark",
            Self::LeftoverPart => "leftover-part",
        }
    }

    /// The violation that it must cause.
    pub fn symptom(self) -> &'static str {
        match self {
            Self::LocalRead | Self::EarlyAck | Self::WipedVoter => checks::FALSE_NEGATIVE,
            Self::UnfencedWriter => checks::TWO_WINNERS,
            Self::StaleWriter => checks::NEW_AGAIN,
            Self::OverfilledLayer => checks::RATE_RUINED,
            Self::UnleasedAdd => checks::EXPIRED_IN_USE,
            Self::StaleRules => checks::OLD_RULES,
            Self::EarlyMark => checks::STALE_COPY,
            Self::LeftoverPart => checks::LOST_IN_SWAP,
        }
    }

    /// What the servers leave out for it.
    pub fn safeguard(self) -> Option<Safeguard> {
        match self {
            Self::LocalRead | Self::EarlyAck | Self::WipedVoter => None,
            Self::UnfencedWriter => Some(Safeguard::Fence),
            Self::StaleWriter => Some(Safeguard::CatchUp),
            Self::OverfilledLayer => Some(Safeguard::SetAside),
            Self::UnleasedAdd => Some(Safeguard::Lease),
            Self::StaleRules => Some(Safeguard::Revision),
            Self::EarlyMark => Some(Safeguard::Mark),
            Self::LeftoverPart => Some(Safeguard::RemoveReplaced),
        }
    }

    pub fn layout(self) -> Layout {
        if self == Self::LeftoverPart { Layout::TwoShards } else { Layout::Unsharded }
    }

    pub fn named(name: &str) -> anyhow::Result<Self> {
        let plant = Self::ALL.into_iter().find(|plant| plant.name() == name);
        plant.with_context(|| format!("{name:?} is none of {:?}", Self::ALL.map(Self::name)))
    }
}

pub fn run(seed: u64, layout: Layout, plant: Option<Plant>) -> anyhow::Result<Tally> {
    mad_turmoil::rand::set_rng(rand::rngs::StdRng::seed_from_u64(seed));
    let _clocks = mad_turmoil::time::SimClocksGuard::init();
    fastrand::seed(seed);
    watch();

    let mut sim = turmoil::Builder::new()
        .rng_seed(seed)
        .epoch(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000))
        .tick_duration(TICK)
        .max_message_latency(TICK * 2)
        .tcp_capacity(1 << 16)
        .simulation_duration(Duration::MAX)
        .enable_random_order()
        .build();
    let story = Story::pick(layout, plant);
    let cluster = Rc::new(Cluster::new(&mut sim, story.machines(), layout, plant));
    let driven = Rc::clone(&cluster);
    sim.client("client", async move {
        let client = Client::new(driven);
        if let Err(error) = drive(&client, story).await {
            client.cluster.history().violations.push(format!("{error:#}"));
        }
        Ok(())
    });
    while !sim.step().map_err(|error| anyhow!("{error}"))? {
        cluster.supervise(&mut sim);
    }
    checks::run(&cluster)
}

async fn drive(client: &Client, story: Story) -> anyhow::Result<()> {
    let cluster = &client.cluster;
    story.begin(cluster);
    let early = async {
        if fastrand::u8(..4) == 0 {
            faults::inflict(client, sleep(Duration::from_secs(2))).await;
        }
    };
    let (prepared, ()) = tokio::join!(timeout(SETTLE_TIMEOUT, workload::prepare(client)), early);
    prepared.context("stuck: the first filters were never created")?;
    cluster.remember_empty_disks();
    // The recipe alone shows it, and its cluster would never come to rest.
    if cluster.plant == Some(Plant::LeftoverPart) {
        Revocations::work(client, sleep(STORM / 2).shared()).await;
        return Ok(());
    }

    let change = timeout(STORM + SETTLE_TIMEOUT * 2, story.unfold(client));
    let (changed, (), regions) = tokio::join!(change, storm(client), Regions::work(client, STORM));
    if changed.is_err() {
        return Err(anyhow!("stuck: {story:?} never ended: {}", operator::describe(client).await));
    }
    operator::settle(client, SETTLE_TIMEOUT).await?;
    // Faults can keep replicas from joining for a whole storm. The next meets a formed cluster.
    if !cluster.history().has_answers_from_several() {
        cluster.history().count("second storms");
        storm(client).await;
        operator::settle(client, SETTLE_TIMEOUT).await?;
    }
    if let Some(regions) = regions {
        regions.converge(client, SETTLE_TIMEOUT).await?;
    }
    workload::audit(client).await
}

/// Calls under faults, prolonged for a while if they have left too little to check.
async fn storm(client: &Client) {
    let end = async {
        sleep(STORM).await;
        let deadline = now() + SETTLE_TIMEOUT;
        while !client.cluster.history().has_answers_from_several() && now() < deadline {
            pause(1000..2000).await;
        }
    };
    let end = end.shared();
    tokio::join!(
        faults::inflict(client, end.clone()),
        workload::run(client, end.clone()),
        Revocations::work(client, end),
    );
}

/// The simulated time.
pub fn now() -> Duration {
    turmoil::sim_elapsed().unwrap_or_default()
}

pub fn millis(range: Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

pub async fn pause(range: Range<u64>) {
    sleep(millis(range)).await;
}

pub fn one_in(n: u32) -> bool {
    fastrand::u32(..n) == 0
}

/// Logs with simulated times, and makes a panic in any task end the seed.
fn watch() {
    struct Simulated;
    impl FormatTime for Simulated {
        fn format_time(&self, out: &mut Writer<'_>) -> std::fmt::Result {
            write!(out, "{:8.3}", now().as_secs_f64())
        }
    }
    let usual = |_| EnvFilter::new("bloomsmith=info,simulation=info,turmoil::sim=info");
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(usual))
        .with_timer(Simulated)
        .with_target(false)
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .init();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
}
