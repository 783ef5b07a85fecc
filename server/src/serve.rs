//! `bloomsmith serve`: from options to a running server.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;
use bytesize::ByteSize;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::server::TcpIncoming;
use tracing_subscriber::EnvFilter;

use crate::platform::Platform;
use crate::server::{self, AllowedPeer, Config, Limits, Peers};

/// Open files that connections must leave for the log, transfers and excess connections.
const FILES_OF_THE_STORE: u64 = 384;

#[derive(clap::Args)]
#[group(id = "serve")]
pub(crate) struct Options {
    /// The address to listen on
    #[arg(long, env = "BLOOMSMITH_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: String,
    /// Where the server keeps its files
    #[arg(
        long,
        env = "BLOOMSMITH_DATA_DIR",
        value_name = "DIR",
        default_value = "bloomsmith-data"
    )]
    data_dir: PathBuf,
    /// The most memory that filters may take, such as 4GiB [default: half of the container's limit,
    /// or of the machine's memory]
    #[arg(long, env = "BLOOMSMITH_MAX_MEMORY", value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    /// The most filters [default: one for each 16 KiB of memory, up to 1,000,000]
    #[arg(long, env = "BLOOMSMITH_MAX_FILTERS", value_name = "N")]
    max_filters: Option<NonZeroUsize>,
    /// The most connections [default: one for each 512 KiB of memory, up to 65,536]
    #[arg(long, env = "BLOOMSMITH_MAX_CONNECTIONS", value_name = "N")]
    max_connections: Option<NonZeroUsize>,
    /// The most calls in progress [default: one for each 1.5 MiB of memory, up to 65,536]
    #[arg(long, env = "BLOOMSMITH_MAX_STREAMS", value_name = "N")]
    max_streams: Option<NonZeroUsize>,
    /// Every replica of the cluster, this one included: the same list on each
    #[arg(long, env = "BLOOMSMITH_REPLICAS", value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = replica_address)]
    replicas: Vec<String>,
    /// A server that merges may pull from. Repeat it, or separate several with commas
    #[arg(long, env = "BLOOMSMITH_ALLOW_PEER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow_peer: Vec<AllowedPeer>,
}

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    // openraft tells of every vote and retry. A later directive overrides an earlier one.
    let levels =
        format!("info,openraft=error,{}", std::env::var("BLOOMSMITH_LOG").unwrap_or_default());
    let filter =
        EnvFilter::builder().parse(levels).context("BLOOMSMITH_LOG is not a log filter")?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();

    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let outcome = runtime.block_on(serve(options));
    runtime.shutdown_background();
    outcome
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let stop = stop_signal().context("cannot handle signals")?;
    let listener = TcpListener::bind(&options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let address: SocketAddr = listener.local_addr()?;

    let limits = limits(&options)?;
    let budget = options.max_memory.map_or(limits.memory_bytes / 2, |size| size.as_u64());
    tracing::info!(
        filters = limits.filters,
        connections = limits.connections,
        streams = limits.streams,
        "filters may take {}",
        ByteSize(budget)
    );
    let platform = Platform::system(&options.data_dir).context("cannot use the data directory")?;
    let peers = Peers::new(options.allow_peer, address.ip());
    let replicas = options.replicas.into_iter().collect();
    let config = Config { address: address.to_string(), budget, limits, peers, replicas };
    server::run(platform, config, TcpIncoming::from(listener).with_nodelay(Some(true)), stop).await
}

fn replica_address(text: &str) -> Result<String, &'static str> {
    let address = text.trim().to_ascii_lowercase();
    let has_port = address.parse::<AllowedPeer>().is_ok_and(|it| it.has_port());
    if has_port { Ok(address) } else { Err("expected HOST:PORT") }
}

fn limits(options: &Options) -> anyhow::Result<Limits> {
    let memory = available_memory().context("cannot measure the machine's memory")?;
    let open_files =
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the file limit")?;
    let sockets = open_files.saturating_sub(FILES_OF_THE_STORE).max(open_files / 2) as usize;
    let fitting = Limits::for_memory(memory);
    Ok(Limits {
        connections: options.max_connections.map_or(fitting.connections.min(sockets), Into::into),
        streams: options.max_streams.map_or(fitting.streams, Into::into),
        filters: options.max_filters.map_or(fitting.filters, Into::into),
        ..fitting
    })
}

/// The memory of this process's cgroup, or else of the machine.
fn available_memory() -> Result<u64, sysinfo::Error> {
    let (mut system, pid) = (sysinfo::System::new()?, sysinfo::get_current_pid()?);
    system.refresh_memory();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
    let cgroup = system.process(pid).and_then(sysinfo::Process::cgroup_limits);
    Ok(cgroup.map_or(system.total_memory(), |limits| limits.total_memory))
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
