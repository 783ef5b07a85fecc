//! The flags of `serve`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bloomsmith_cli::values;
use bytesize::ByteSize;

use super::credentials::Credentials;
use crate::peers::replica_address;
use crate::server::{AllowedPeer, ShardList};

#[derive(clap::Args)]
#[group(id = "serve")]
pub(crate) struct Options {
    /// The address to listen on
    #[arg(long, env = "BLOOMSMITH_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    pub(super) listen: String,
    /// An address for plaintext gRPC health and Prometheus's /metrics
    #[arg(long, env = "BLOOMSMITH_ADMIN_LISTEN", value_name = "ADDR")]
    pub(super) admin_listen: Option<String>,
    /// Where the server keeps its files
    #[arg(
        long,
        env = "BLOOMSMITH_DATA_DIR",
        value_name = "DIR",
        default_value = "bloomsmith-data"
    )]
    pub(super) data_dir: PathBuf,
    /// The most memory that filters may take, such as 4GiB [default: half of the container's limit,
    /// or of the machine's memory]
    #[arg(long, env = "BLOOMSMITH_MAX_MEMORY", value_name = "SIZE", value_parser = values::memory)]
    pub(super) max_memory: Option<ByteSize>,
    /// The most filters [default: one for each 16 KiB of memory, up to 1,000,000]
    #[arg(long, env = "BLOOMSMITH_MAX_FILTERS", value_name = "N", value_parser = values::limit)]
    pub(super) max_filters: Option<NonZeroUsize>,
    /// The most connections [default: one for each 512 KiB of memory, up to 65,536]
    #[arg(long, env = "BLOOMSMITH_MAX_CONNECTIONS", value_name = "N", value_parser = values::limit)]
    pub(super) max_connections: Option<NonZeroUsize>,
    /// The most calls in progress [default: one for each 1.5 MiB of memory, up to 65,536]
    #[arg(long, env = "BLOOMSMITH_MAX_STREAMS", value_name = "N", value_parser = values::limit)]
    pub(super) max_streams: Option<NonZeroUsize>,
    /// Every replica of the cluster, this one included: the same list on each
    #[arg(long, env = "BLOOMSMITH_REPLICAS", value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = replica_address)]
    pub(super) replicas: Vec<String>,
    /// In place of --replicas: those of every shard, as 'a:1,b:1,c:1;d:1,e:1,f:1'. It is the same
    /// list on each server, and grows only at its end
    #[arg(
        long,
        env = "BLOOMSMITH_SHARDS",
        value_name = "REPLICAS;...",
        conflicts_with = "replicas"
    )]
    pub(super) shards: Option<ShardList>,
    /// Run as a replica even as the only server of a shard, so that others can join it while it runs
    #[arg(long, env = "BLOOMSMITH_ALWAYS_REPLICA", requires = "shards")]
    pub(super) always_replica: bool,
    /// A server that merges may pull from. Repeat it, or separate several with commas
    #[arg(long, env = "BLOOMSMITH_ALLOW_PEER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub(super) allow_peer: Vec<AllowedPeer>,
    /// How to write the log to standard error
    #[arg(long, env = "BLOOMSMITH_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
    #[command(flatten, next_help_heading = "Security")]
    pub(super) credentials: Credentials,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}
