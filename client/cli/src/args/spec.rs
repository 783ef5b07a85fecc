//! The flags that make a spec. The server judges their values.

use std::time::Duration;

use bloomsmith_client::{Funnel, KeyType, Scheme, Spec, WhenFull};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::values;

#[derive(Args, Debug)]
pub struct SpecArgs {
    /// How many distinct keys to size it for, such as 1,000,000, 1e6, 1M or 1B
    #[arg(long, value_name = "N", value_parser = values::count)]
    #[arg(required_unless_present = "bits", conflicts_with_all = ["bits", "hashes"])]
    capacity: Option<u64>,
    /// The highest acceptable false-positive rate, such as 0.001 or 0.1% [default: 0.01]
    #[arg(long, value_name = "RATE", conflicts_with = "bits", allow_negative_numbers = true)]
    #[arg(value_parser = values::rate)]
    fp_rate: Option<f64>,
    /// The raw size in bits, instead of a capacity
    #[arg(long, value_name = "M", value_parser = values::bits, requires = "hashes")]
    bits: Option<u64>,
    /// How many bits a key sets, with --bits
    #[arg(long, value_name = "K", requires = "bits")]
    hashes: Option<u32>,
    /// Past the capacity, add layers or let the rate rise [default: grow, if the filter can]
    #[arg(long, value_parser = choice(WhenFull::ALL, WhenFull::as_str))]
    when_full: Option<WhenFull>,
    /// Keep a key this long after its latest add, such as 90s, 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    window: Option<Duration>,
    /// The one type of key that it takes [default: bytes, or what the funnel implies]
    #[arg(long, value_parser = choice(KeyType::ALL, KeyType::as_str))]
    key_type: Option<KeyType>,
    /// The seed of the native hash. Filters with different seeds merge only by stacking
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How keys become bits [default: native]
    #[arg(long, value_parser = choice(Scheme::ALL, Scheme::as_str))]
    scheme: Option<Scheme>,
    /// How Guava turns a key into bytes. "int" and "long" imply integer keys
    #[arg(long, value_parser = choice(Funnel::ALL, Funnel::as_str))]
    #[arg(required_if_eq_any([("scheme", "guava"), ("scheme", "guava-mitz32")]))]
    funnel: Option<Funnel>,
}

impl SpecArgs {
    pub fn to_spec(&self) -> Spec {
        let mut spec = match self.bits {
            Some(bits) => Spec::raw(bits, self.hashes.unwrap_or(0)),
            None => Spec::capacity(self.capacity.unwrap_or(0)),
        };
        spec.fp_rate = self.fp_rate;
        spec.when_full = self.when_full;
        spec.window = self.window;
        spec.key_type = self.key_type;
        spec.scheme = self.scheme;
        spec.funnel = self.funnel;
        spec.seed(self.seed)
    }
}

/// Parses one of the SDK's enums, and lists its values in help and completions.
pub fn choice<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |text| {
        all.iter().copied().find(|&value| name(value) == text).ok_or("not one of the choices")
    })
}
