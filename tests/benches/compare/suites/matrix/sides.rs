//! One case of the matrix, on each side in turn.

use anyhow::Result;
use bloomsmith_client::Filter;
use tokio::time::sleep;

use super::cases::{Case, Kind, WINDOW};
use super::moves;
use crate::deployment::Deployment;
use crate::keys::{AnyKey, BATCH};
use crate::machine::Pinned;
use crate::measure::{Samples, US, Work};
use crate::redis::{DURABLE_REDIS, REDIS, Redis};
use crate::{Bench, sdk};

pub const BULK: &str = "bloomsmith, bulk";

const SLOTS: u32 = 5;

struct Keys<K> {
    warm_up: Vec<K>,
    bulk: Vec<K>,
    adds: Vec<K>,
    hits: Vec<K>,
    misses: Vec<K>,
}

impl<K> Keys<K> {
    fn of(&self, work: Work) -> &[K] {
        match work {
            Work::Add => &self.adds,
            Work::Hits => &self.hits,
            Work::Misses => &self.misses,
        }
    }
}

pub async fn measure<K: AnyKey + Clone>(
    bench: &Bench,
    redis: &mut Redis,
    case: &Case,
    mut source: impl Iterator<Item = K>,
) -> Result<Samples> {
    let bulk = if case.has_bulk_add() { case.adds } else { 0 };
    let [warm_up, bulk, adds, misses] = [case.warm_up, bulk, case.adds, case.queries]
        .map(|count| source.by_ref().take(count).collect::<Vec<_>>());
    let hits = adds.iter().cycle().take(case.queries).cloned().collect();
    let keys = Keys { warm_up, bulk, adds, hits, misses };
    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        ours(bench, &mut samples, case, &keys).await?;
        let _pinned = Pinned::this_thread(bench.cores.client)?;
        theirs(redis, &mut samples, case, &keys)?;
    }
    Ok(samples)
}

async fn ours(
    bench: &Bench,
    samples: &mut Samples,
    case: &Case,
    keys: &Keys<impl AnyKey>,
) -> Result<()> {
    let mut deployment = Deployment::start(bench, case.setup).await?;
    let pin = || Pinned::this_thread(bench.cores.client);
    let _pinned = (!case.setup.is_replicated).then(pin).transpose()?;
    let filters = deployment.create(case.shape.filters, case.spec()).await?;
    passes(samples, case, keys, &filters).await?;
    if case.moves {
        let held = &keys.adds[..BATCH];
        moves::measure(bench, samples, &mut deployment.servers[0], filters[0].name(), held).await?;
    }
    Ok(())
}

async fn passes(
    samples: &mut Samples,
    case: &Case,
    keys: &Keys<impl AnyKey>,
    filters: &[Filter],
) -> Result<()> {
    let filter = &filters[0];
    if case.kind == Kind::Windowed {
        for keys in keys.warm_up.chunks(keys.warm_up.len() / SLOTS as usize) {
            let (added, ()) = tokio::join!(filter.bulk_add(keys), sleep(WINDOW / SLOTS));
            added?;
        }
    } else {
        filter.bulk_add(&keys.warm_up).await?;
    }
    if case.has_bulk_add() {
        let pass = sdk::bulk_add(filter, &keys.bulk).await?;
        samples.record_pass(Work::Add, BULK, pass, case.shape.rate)?;
    }
    for work in Work::ALL {
        let pass = match filters.len() {
            1 => sdk::streamed_by(case.batch.unwrap_or(BATCH), filter, work, keys.of(work)).await?,
            _ => sdk::spread(filters, work, keys.of(work)).await?,
        };
        samples.record_pass(work, US, pass, case.shape.rate)?;
    }
    Ok(())
}

fn theirs(
    redis: &mut Redis,
    samples: &mut Samples,
    case: &Case,
    keys: &Keys<impl AnyKey>,
) -> Result<()> {
    let mut pass = |redis: &Redis, who, work| match case.batch {
        None => redis.try_batch_sizes(samples, who, work, keys.of(work)).map(drop),
        Some(batch) => {
            let pass = redis.streamed(work, keys.of(work), batch)?;
            samples.record_pass(work, who, pass, case.shape.rate)
        }
    };
    redis.reserve_as(case.shape)?;
    redis.durably(|redis| {
        redis.streamed(Work::Add, &keys.warm_up, BATCH)?;
        pass(redis, DURABLE_REDIS, Work::Add)
    })?;
    pass(redis, REDIS, Work::Hits)?;
    pass(redis, REDIS, Work::Misses)
}
