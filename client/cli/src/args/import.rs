//! The flags of `import`.

use std::ffi::OsString;
use std::path::PathBuf;

use bloomsmith_client::{FileFormat, Funnel, KeyType};
use clap::Args;

use super::policy::PolicyArgs;
use super::spec::choice;
use crate::values;

#[derive(Args, Debug)]
pub struct Import {
    /// The filter's name
    pub name: String,
    /// The file to read, or - for standard input
    #[arg(required_unless_present = "redis", conflicts_with = "RedisArgs")]
    pub file: Option<PathBuf>,
    /// What wrote the file: export, Guava's or Spark's BloomFilter.writeTo, or Redis's DUMP
    #[arg(long, default_value = "native", conflicts_with = "redis")]
    #[arg(value_parser = choice(FileFormat::ALL, FileFormat::as_str))]
    pub format: FileFormat,
    #[command(flatten)]
    pub redis: RedisArgs,
    /// The funnel that a Guava file was built with. A wrong one finds none of its keys
    #[arg(long, required_if_eq("format", "guava"), conflicts_with = "redis")]
    #[arg(value_parser = choice(Funnel::ALL, Funnel::as_str))]
    pub funnel: Option<Funnel>,
    /// The type of the keys from RedisBloom or Spark [default: bytes; with --merge, the target's]
    #[arg(long, value_parser = choice(KeyType::ALL, KeyType::as_str))]
    pub key_type: Option<KeyType>,
    /// Import nothing unless the source has this key, which catches a wrong funnel or key type.
    /// Repeat it for several
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    pub expect: Vec<OsString>,
    /// The keys of --expect are bytes in hexadecimal
    #[arg(long, requires = "expect")]
    pub hex: bool,
    /// How many new keys to size for, if the source becomes a base [default: from its size]
    #[arg(long, value_name = "N", value_parser = values::count, conflicts_with = "merge")]
    pub capacity: Option<u64>,
    /// The false-positive rate for those keys [default: what the source was sized for]
    #[arg(long, value_name = "RATE", value_parser = values::rate, conflicts_with = "merge")]
    #[arg(allow_negative_numbers = true)]
    pub fp_rate: Option<f64>,
    /// Make a Guava file a base, under a filter that grows. With --merge, as in the command merge
    #[arg(long)]
    pub stack: bool,
    #[command(flatten)]
    pub policy: PolicyArgs,
    /// Merge the source into a filter that exists
    #[arg(long, conflicts_with = "PolicyArgs")]
    pub merge: bool,
    /// Merge even if the target ends above twice its rate
    #[arg(long, requires = "merge")]
    pub force: bool,
    /// Print the result as JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
}

#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct RedisArgs {
    /// Read a RedisBloom filter from redis://[USER@]HOST[:PORT][/DB], or rediss:// for TLS. The
    /// password is in BLOOMSMITH_REDIS_PASSWORD
    // It is parsed later, since clap would repeat a wrong one with its password.
    #[arg(long = "redis", id = "redis", value_name = "URL")]
    pub url: Option<String>,
    /// The filter's key in Redis [default: NAME]
    #[arg(long = "redis-key", value_name = "KEY", requires = "redis")]
    pub key: Option<OsString>,
    /// With rediss://, trust the authorities in this PEM file, and not the system's
    #[arg(long = "redis-ca", value_name = "FILE", requires = "redis")]
    pub ca: Option<PathBuf>,
}
