//! Three replicas and their client, which share all cores and the disk of `TMPDIR`.

mod outages;
mod repair;
mod speed;
pub mod writer;

use std::fmt::Display;

use anyhow::Result;

use crate::Bench;
use crate::measure::US;
use crate::redis::Redis;
use crate::report::{self, judge};
use crate::sdk::NAME;

pub async fn run(bench: &Bench, redis: Option<Redis>) -> Result<()> {
    match redis {
        Some(mut redis) => speed::run(bench, &mut redis).await?,
        None => println!("\nSpeed is skipped: it needs a running RedisBloom, given by `--redis`."),
    }
    outages::run(bench).await?;
    repair::run(bench).await
}

/// Starts a table of figures that each have a limit.
fn table(title: impl Display) {
    report::table(title, &["Figure", US, "Target"]);
}

fn row(bench: &Bench, name: impl Display, figure: impl Display, limit: impl Display, met: bool) {
    report::row(&[&name, &figure, &judge(bench, format!("under {limit}"), met)]);
}
