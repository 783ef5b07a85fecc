//! What seeds counted, and what must hold of all of them together.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::ensure;

use crate::filters::GROWING_RATE;

/// How often each thing happened in one seed.
pub type Tally = BTreeMap<String, u64>;

/// A hash of the history, which shows whether a seed repeats.
pub const FINGERPRINT: &str = "fingerprint";
pub const PROBES: &str = "absent keys probed";
pub const HITS: &str = "false positives";

/// Fewer seeds than this may miss a kind of event, or the rate, by chance.
const ENOUGH_SEEDS: u64 = 100;

const EXPECTED: [&str; 25] = [
    "adds of acknowledged keys",
    "answers after expiry",
    "answers after forgetting",
    "answers for LOCAL keys",
    "answers through another replica",
    "calls cancelled",
    "calls refused for want of a majority",
    "crashes",
    "damaged disks",
    "exports",
    "failing disks",
    "imports",
    "layers grown",
    "lifecycle calls",
    "merges",
    "one-way partitions",
    "partitions",
    "power cuts",
    "racing creates won",
    "racing first adds",
    "resized 1 to 3",
    "resized 3 to 5",
    "resized 5 to 3",
    "stalls",
    "wiped disks",
];

#[derive(Default)]
pub struct Totals {
    seeds: u64,
    sums: Tally,
    worst_rate: f64,
}

impl Totals {
    pub fn add(&mut self, tally: &Tally) {
        self.seeds += 1;
        self.worst_rate = self.worst_rate.max(rate(tally));
        for (what, count) in tally.iter().filter(|(what, _)| *what != FINGERPRINT) {
            *self.sums.entry(what.clone()).or_default() += count;
        }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(self.seeds > 0, "no seed ran");
        if self.seeds >= ENOUGH_SEEDS {
            for what in EXPECTED {
                ensure!(self.sums.get(what).is_some_and(|&it| it > 0), "there were no {what}");
            }
            let rate = rate(&self.sums);
            ensure!(rate <= GROWING_RATE, "promise 2: the mean rate is {rate}");
        }
        Ok(())
    }
}

fn rate(tally: &Tally) -> f64 {
    let count = |what| tally.get(what).copied().unwrap_or(0) as f64;
    count(HITS) / count(PROBES)
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sums.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10} {what}"))?;
        let (mean, worst) = (rate(&self.sums), self.worst_rate);
        writeln!(f, "rate: {GROWING_RATE} asked, {mean:.5} on average, {worst:.5} at worst")?;
        write!(f, "{} seeds passed", self.seeds)
    }
}
