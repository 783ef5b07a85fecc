//! The flags of `bench`.

use std::time::Duration;

use clap::builder::Resettable;
use clap::{Arg, Args};

use super::SpecArgs;
use crate::values::{self, count_within};

#[derive(Args, Debug)]
#[command(mut_arg("capacity", optional))]
pub struct Bench {
    #[command(flatten)]
    pub spec: SpecArgs,
    /// Keys in each call
    #[arg(long, value_name = "N", default_value = "1000", value_parser = count_within(1, 250_000))]
    pub batch: usize,
    /// Calls in progress at once. Each caller waits for its answer before it calls again
    #[arg(long, value_name = "N", default_value = "32", value_parser = count_within(1, 10_000))]
    pub callers: usize,
    /// Connections. Callers on one share messages, so give each its own to model separate clients
    #[arg(long, value_name = "N", default_value = "1", value_parser = count_within(1, 1000))]
    pub connections: usize,
    /// The length of a byte key
    #[arg(long, value_name = "BYTES", default_value = "16", value_parser = count_within(16, 1 << 20))]
    pub key_size: usize,
    /// How long each of the three phases lasts. Adding ends sooner if the filter is full
    #[arg(long, default_value = "3s", value_parser = values::duration)]
    pub duration: Duration,
    /// Print the result as JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
}

fn optional(capacity: Arg) -> Arg {
    capacity.required_unless_present(Resettable::Reset).default_value("10M")
}
