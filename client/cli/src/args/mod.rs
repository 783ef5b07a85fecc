//! The command line. Doc comments here are the text of `--help`.

mod bench;
mod cluster;
mod import;
mod keys;
mod policy;
mod security;
mod spec;
mod template;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use bloomsmith_client::{Consistency, FileFormat, Funnel, KeyType};
use clap::{Args, Subcommand, ValueEnum};

pub use bench::Bench;
pub use cluster::{Recover, RemoveReplicas, Status};
pub use import::{Import, RedisArgs};
use keys::{FileArgs, KeyArgs, only_dash};
use policy::PolicyArgs;
pub use policy::Update;
use security::{PeerSecurity, Security};
use spec::{SpecArgs, choice};
pub use template::{DeleteTemplate, ListTemplates, SetTemplate, TemplateCommand};

use crate::values;

/// What every client command takes.
#[derive(Args, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Connection")]
pub struct Options {
    /// The server to talk to, as HOST:PORT, or its replicas with commas between them
    #[arg(long, global = true, value_name = "ADDR", display_order = 100)]
    #[arg(env = "BLOOMSMITH_SERVER", default_value = "127.0.0.1:50051")]
    pub server: String,
    /// Which replicas take part. "local" works on one that is cut off, but may miss keys
    #[arg(long, global = true, value_name = "LEVEL", display_order = 101)]
    #[arg(env = "BLOOMSMITH_CONSISTENCY", default_value = "majority")]
    #[arg(value_parser = choice(Consistency::ALL, Consistency::as_str))]
    pub consistency: Consistency,
    /// How long a call waits for the server, S3 or Redis, retries included, such as 30s or 2m
    #[arg(long, global = true, value_name = "DURATION", display_order = 101)]
    #[arg(env = "BLOOMSMITH_TIMEOUT", default_value = "10s", value_parser = timeout)]
    pub timeout: Duration,
    #[command(flatten)]
    pub(crate) security: Security,
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let timeout = values::duration(text).map_err(anyhow::Error::msg)?;
    anyhow::ensure!(!timeout.is_zero(), "it must be more than zero, such as 30s");
    Ok(timeout)
}

fn backups_to_keep(text: &str) -> anyhow::Result<NonZeroUsize> {
    NonZeroUsize::new(text.parse()?).context("it must be at least 1, since the new backup counts")
}

/// A client command.
#[derive(Subcommand, Debug)]
#[command(about = None, long_about = None)]
pub enum Command {
    /// Create a filter
    ///
    /// Repeating it with the same spec succeeds, and keeps the keys and the policy.
    #[command(after_help = "Examples:
  bloomsmith create seen --capacity 100M --fp-rate 0.001
  bloomsmith create events --capacity 1e6 --window 24h
  bloomsmith create seen:monday --capacity 10M --ttl 7d
  bloomsmith create urls --capacity 1B --fp-rate 1% --dry-run
  bloomsmith create ids --capacity 1M --scheme guava --funnel long")]
    Create(Create),

    /// Change a filter's policy. What is not given stays as it is
    #[command(after_help = "Examples:
  bloomsmith update seen --ttl 24h
  bloomsmith update seen --ttl none --max-bytes 1GiB --protect")]
    Update(Update),

    /// Have the filters under a prefix made by their first add
    ///
    /// Until then, a query of such a name answers "no". Of several templates, the one with the
    /// longest prefix counts.
    #[command(
        subcommand,
        after_help = "Examples:
  bloomsmith template set tenant: --capacity 10k --idle-ttl 30d --max-bytes 16MiB
  bloomsmith template list
  bloomsmith template delete tenant:"
    )]
    Template(TemplateCommand),

    /// Add keys from arguments, files or standard input
    #[command(after_help = "Examples:
  bloomsmith add seen alice bob
  bloomsmith add seen --file users.txt
  bloomsmith add emails --file jan.csv.gz --file feb.csv.gz --csv email
  cut -f1 access.log | bloomsmith add seen")]
    Add(Add),

    /// Look keys up, and print "maybe" or "no", a tab, and the key
    ///
    /// "no" is certain. "maybe" is a key that was added, or a false positive. Without --expect, the
    /// exit status is 0 whatever the answers are.
    #[command(after_help = "Examples:
  bloomsmith contains seen alice mallory
  bloomsmith contains words --file essay.txt --only no
  bloomsmith contains --offline malware.bloom --hex --file digests.txt")]
    Contains(Contains),

    /// Look keys up in many filters, and print "maybe" or "no", the filters, and the key
    ///
    /// The three have tabs between them, and the filters spaces. All filters must take one type of
    /// key. Their false-positive rates add up.
    #[command(after_help = "Examples:
  bloomsmith search --in monday --in tuesday alice bob
  bloomsmith search --prefix seen: --file users.txt --summary
  bloomsmith search --prefix blocked: --file signups.csv --csv email --only no")]
    Search(Search),

    /// Add each line or record, and print those not seen before
    ///
    /// A false positive drops a new line, at the filter's rate. A line whose answer was lost with a
    /// connection is printed.
    #[command(after_help = "Examples:
  tail -f events.log | bloomsmith dedup seen
  bloomsmith dedup crawled --file urls.txt > fresh.txt
  bloomsmith dedup events --file events.jsonl.zst --json-field id")]
    Dedup(Dedup),

    /// Add every key of other filters, on this server or a peer
    ///
    /// The source is untouched. A merge cannot be undone, so one that would leave the target above
    /// twice its rate is refused.
    #[command(after_help = "Examples:
  bloomsmith merge week --from monday --dry-run
  bloomsmith merge week --from monday --from tuesday --stack
  bloomsmith merge seen --from seen --peer eu.example.com:50051")]
    Merge(Merge),

    /// Show a filter's spec, policy, times, size, count, current rate and digest
    Info(Info),

    /// List the filters
    List(List),

    /// Forget every key of a filter, and keep its name, spec and policy
    Clear(Named),

    /// Delete a filter
    Delete(Named),

    /// Rename a filter, or swap it in for another
    #[command(after_help = "Examples:
  bloomsmith rename blocklist:staging blocklist --replace")]
    Rename(Rename),

    /// Save a filter to a file
    ///
    /// A file of that name is replaced only once the export is complete.
    #[command(after_help = "Examples:
  bloomsmith export seen seen.bloom
  bloomsmith export ids ids.bin --format guava
  bloomsmith export seen - | zstd > seen.bloom.zst")]
    Export(Export),

    /// Create a filter from a file or from RedisBloom, or merge that into one
    ///
    /// A filter of RedisBloom or Spark keeps its bits, as bases, under a filter that takes new keys
    /// and grows. A damaged file, or a read that fails, changes nothing.
    #[command(after_help = "Examples:
  bloomsmith import seen seen.bloom
  bloomsmith import seen --redis redis://cache.example.com:6379 --redis-key bf:seen
  bloomsmith import ids ids.bin --format guava --funnel long --expect 42
  bloomsmith import ids ids.bin --format spark --key-type int64 --expect 42
  zstdcat seen.bloom.zst | bloomsmith import seen - --merge")]
    Import(Import),

    /// Save every filter and template to a directory or an S3 bucket, while the server runs
    ///
    /// The backup holds every key that was added before it began. It is whole once it has its
    /// index.json. S3's credentials, region and endpoint come from the AWS_* variables.
    #[command(after_help = "Examples:
  bloomsmith backup backups --keep 7
  bloomsmith backup s3://my-bucket/bloomsmith --keep 7
  bloomsmith backup users-backup --prefix users:")]
    Backup(Backup),

    /// Bring filters and templates back from a backup
    ///
    /// The files and the names are checked before anything changes.
    #[command(after_help = "Examples:
  bloomsmith restore backups
  bloomsmith restore s3://my-bucket/bloomsmith --skip-existing
  bloomsmith restore backups/monday seen --replace")]
    Restore(Restore),

    /// Measure throughput and latency, on a scratch filter that is removed afterwards
    ///
    /// It adds keys, queries them, and then queries absent ones. The load is real, and slows the
    /// server's other clients.
    #[command(after_help = "Examples:
  bloomsmith bench --capacity 100M
  bloomsmith bench --batch 1 --callers 1
  bloomsmith bench --window 24h --key-size 80 --connections 4 --json")]
    Bench(Bench),

    /// Show each replica's state, lag, version, memory and disk
    ///
    /// This is the view of one replica, which need not be healthy.
    Status(Status),

    /// Take replicas out of the cluster
    ///
    /// Keep them running until this ends: then their keys are safe on the others.
    #[command(after_help = "Examples:
  bloomsmith remove-replicas d.example.com:50051 e.example.com:50051")]
    RemoveReplicas(RemoveReplicas),

    /// Start again from one replica, when no majority can return
    ///
    /// --server must name that replica alone. Without --accept-loss, this says what may be lost and
    /// changes nothing.
    #[command(after_help = "Examples:
  bloomsmith --server a.example.com:50051 recover
  bloomsmith --server a.example.com:50051 recover --accept-loss")]
    Recover(Recover),
}

#[derive(Args, Debug)]
pub struct Named {
    /// The filter's name
    pub name: String,
    /// Print the result as JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct Create {
    #[command(flatten)]
    pub target: Named,
    #[command(flatten)]
    pub spec: SpecArgs,
    #[command(flatten)]
    pub policy: PolicyArgs,
    /// Only print the memory that it would take. This needs no server
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args, Debug)]
pub struct Offline {
    /// NAME is a filter's file, which is read with no server
    #[arg(long = "offline", id = "offline")]
    pub is_on: bool,
    /// That file's layout [default: native]
    #[arg(long, requires = "offline", value_parser = choice(FileFormat::ALL, FileFormat::as_str))]
    pub format: Option<FileFormat>,
    /// The funnel that a Guava file was built with. A wrong one finds none of its keys
    #[arg(long, requires = "offline", value_parser = choice(Funnel::ALL, Funnel::as_str))]
    pub funnel: Option<Funnel>,
    /// The type of the keys in a file from RedisBloom or Spark [default: bytes]
    #[arg(long, requires = "offline", value_parser = choice(KeyType::ALL, KeyType::as_str))]
    pub key_type: Option<KeyType>,
}

#[derive(Args, Debug)]
pub struct Info {
    #[command(flatten)]
    pub target: Named,
    #[command(flatten)]
    pub offline: Offline,
}

#[derive(Args, Debug)]
pub struct Add {
    #[command(flatten)]
    pub target: Named,
    #[command(flatten)]
    pub keys: KeyArgs,
}

#[derive(Args, Debug)]
pub struct Contains {
    /// The filter's name
    pub name: String,
    #[command(flatten)]
    pub keys: KeyArgs,
    /// Print only the keys with this answer, and not the answer
    #[arg(long, value_name = "ANSWER")]
    pub only: Option<Answer>,
    /// Exit with 3 if any key has another answer
    #[arg(long, value_name = "ANSWER")]
    pub expect: Option<Answer>,
    #[command(flatten)]
    pub offline: Offline,
}

#[derive(Args, Debug)]
pub struct Search {
    /// Ask this filter. Repeat the flag for each, since a word without it is a key
    #[arg(long = "in", value_name = "NAME", required_unless_present = "prefix")]
    pub names: Vec<String>,
    /// Ask every filter whose name starts with this
    #[arg(long, conflicts_with = "names")]
    pub prefix: Option<String>,
    #[command(flatten)]
    pub keys: KeyArgs,
    /// Only say whether any filter may have the key, and leave the filters' column empty
    #[arg(long)]
    pub any: bool,
    /// Pass over names that mean no filter, and take a prefix that matches none
    #[arg(long)]
    pub allow_missing: bool,
    /// Print only the keys with this answer, and not the answer or the filters
    #[arg(long, value_name = "ANSWER")]
    pub only: Option<Answer>,
    /// Exit with 3 if any key has another answer
    #[arg(long, value_name = "ANSWER")]
    pub expect: Option<Answer>,
    /// At the end, print the counts and the combined false-positive rate to standard error
    #[arg(long)]
    pub summary: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Maybe,
    No,
}

#[derive(Args, Debug)]
pub struct Dedup {
    /// The filter's name
    pub name: String,
    /// Standard input, which is also the default
    #[arg(value_name = "-", hide = true, value_parser = only_dash, conflicts_with = "files")]
    pub dash: Option<()>,
    #[command(flatten)]
    pub files: FileArgs,
}

#[derive(Args, Debug)]
pub struct Merge {
    #[command(flatten)]
    pub target: Named,
    /// The filter whose keys to add. Repeat it to merge several, one after another
    #[arg(long, value_name = "SOURCE", required = true)]
    pub from: Vec<String>,
    /// Take any source with the same type of key: where an OR would not keep the rate, it keeps its
    /// own bits as a base, and the rates add up
    #[arg(long)]
    pub stack: bool,
    /// The server that holds the source, as HOST:PORT, or several replicas with commas between
    /// them. The target's server dials it
    #[arg(long, value_name = "ADDR")]
    pub peer: Option<String>,
    #[command(flatten)]
    pub peer_security: PeerSecurity,
    /// Go on merging what the sources gain until stopped, and report the lag
    #[arg(long, conflicts_with = "dry_run")]
    pub follow: bool,
    /// Change nothing, and report what the merge would do
    #[arg(long)]
    pub dry_run: bool,
    /// Merge even if the target ends above twice its rate
    #[arg(long)]
    pub force: bool,
}

#[derive(Args, Debug)]
pub struct List {
    /// List only the names that start with this
    #[arg(long)]
    pub prefix: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct Rename {
    #[command(flatten)]
    pub target: Named,
    /// Its new name
    pub new: String,
    /// Delete any filter that has the new name, in the same atomic step
    #[arg(long)]
    pub replace: bool,
}

#[derive(Args, Debug)]
pub struct Export {
    #[command(flatten)]
    pub target: Named,
    /// The file to write, or - for standard output
    pub file: PathBuf,
    /// The file's layout. "guava" is that of Guava's BloomFilter.writeTo
    #[arg(long, default_value = "native", value_parser = choice(FileFormat::EXPORTED, FileFormat::as_str))]
    pub format: FileFormat,
}

#[derive(Args, Debug)]
pub struct Backup {
    /// A directory or s3://BUCKET/PREFIX. Without --keep, it must be new or empty
    pub location: OsString,
    /// Write into a new child of LOCATION, named by the time, and then keep only the newest N.
    /// A backup without keys never replaces one with keys
    #[arg(long, value_name = "N", value_parser = backups_to_keep)]
    pub keep: Option<NonZeroUsize>,
    /// Save only the names that start with this
    #[arg(long)]
    pub prefix: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct Restore {
    /// A directory or s3://BUCKET/PREFIX: one backup, or those of `backup --keep` for the newest
    pub location: OsString,
    /// The filters to restore. Without any, all of them and the templates
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Swap out a filter that has the name, and lose the keys added since the backup
    #[arg(long)]
    pub replace: bool,
    /// Merge into a filter that has the name, and keep its keys
    #[arg(long, conflicts_with = "replace")]
    pub merge: bool,
    /// With --merge: merge even if that leaves a filter above twice its rate
    #[arg(long, requires = "merge")]
    pub force: bool,
    /// Leave a filter that has the name as it is, and restore the others
    #[arg(long, conflicts_with_all = ["replace", "merge"])]
    pub skip_existing: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}
