//! Callers that add and query until they are stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bloomsmith_client::{Added, Filter};
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub struct Load {
    is_stopped: Arc<AtomicBool>,
    callers: JoinSet<Tally>,
}

#[derive(Default)]
struct Tally {
    rounds: u64,
    failures: Vec<String>,
    longest: Duration,
}

impl Load {
    pub fn start(filter: &Filter, prefix: &str, callers: u64) -> Self {
        let is_stopped = Arc::<AtomicBool>::default();
        let caller = |number| {
            keep_calling(filter.clone(), format!("{prefix}-{number}"), Arc::clone(&is_stopped))
        };
        Self { callers: (0..callers).map(caller).collect(), is_stopped }
    }

    pub async fn stop(self) -> Value {
        self.is_stopped.store(true, Relaxed);
        let tallies = self.callers.join_all().await;
        let longest = tallies.iter().map(|tally| tally.longest).max().unwrap_or_default();
        json!({
            "rounds": tallies.iter().map(|tally| tally.rounds).sum::<u64>(),
            "failures": Vec::from_iter(tallies.iter().flat_map(|tally| &tally.failures)),
            "longest_ms": longest.as_millis() as u64,
        })
    }
}

async fn keep_calling(filter: Filter, prefix: String, is_stopped: Arc<AtomicBool>) -> Tally {
    let mut tally = Tally::default();
    while !is_stopped.load(Relaxed) {
        let key = format!("{prefix}-{}", tally.rounds);
        match tally.time(filter.add(&key)).await {
            Ok(Added::New | Added::Unknown) => {}
            outcome => tally.failures.push(format!("adding {key}: {outcome:?}")),
        }
        match tally.time(filter.contains(&key)).await {
            Ok(true) => {}
            outcome => tally.failures.push(format!("querying {key}: {outcome:?}")),
        }
        tally.rounds += 1;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    tally
}

impl Tally {
    async fn time<T>(&mut self, call: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let outcome = call.await;
        self.longest = self.longest.max(began.elapsed());
        outcome
    }
}
