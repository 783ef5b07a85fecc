//! `bloomsmith serve`: from options to a running server.

mod credentials;
mod options;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use tokio::net::{TcpListener, lookup_host};
use tracing::Level;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use options::LogFormat;
pub(crate) use options::Options;

use crate::platform::Platform;
use crate::server::{self, AllowedPeer, Config, Limits, Peers};

/// Past the default of 128, a client waits a second. After a failover all come at once.
const LISTEN_BACKLOG: i32 = 4096;

/// Open files that connections must leave for the log, transfers and excess connections.
const FILES_OF_THE_STORE: u64 = 384;

/// The only targets that may log below `info`.
const TRACEABLE_TARGETS: [&str; 2] = ["bloomsmith", "openraft"];

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    start_logging(options.log_format)?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let outcome = runtime.block_on(serve(options));
    runtime.shutdown_background();
    outcome
}

fn start_logging(format: LogFormat) -> anyhow::Result<()> {
    let asked = std::env::var("BLOOMSMITH_LOG").unwrap_or_default();
    asked.split(',').try_for_each(check_log_directive)?;
    // openraft tells of every vote and retry. A later directive overrides an earlier one.
    let levels = format!("info,openraft=error,{asked}");
    let filter =
        EnvFilter::builder().parse(levels).context("BLOOMSMITH_LOG is not a log filter")?;
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    // Libraries trace what is on the wire, with its tokens and keys. No directive can lift this.
    let ceiling = Targets::new()
        .with_default(Level::INFO)
        .with_targets(TRACEABLE_TARGETS.map(|target| (target, Level::TRACE)));
    match format {
        LogFormat::Text => log.finish().with(ceiling).init(),
        LogFormat::Json => log.json().flatten_event(true).finish().with(ceiling).init(),
    }
    Ok(())
}

/// The filter would take a misspelt level for the name of a target, and change nothing.
fn check_log_directive(directive: &str) -> anyhow::Result<()> {
    let is_bare_word = !directive.is_empty() && directive.chars().all(char::is_alphabetic);
    let is_level = directive.parse::<LevelFilter>().is_ok();
    ensure!(
        !is_bare_word || is_level || TRACEABLE_TARGETS.contains(&directive),
        "BLOOMSMITH_LOG: {directive:?} is not a level: give error, warn, info, debug or trace"
    );
    Ok(())
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let stop = bloomsmith_cli::interruption().context("cannot handle signals")?;
    let resolved = lookup_host(&options.listen).await.map(Vec::from_iter);
    let resolved = resolved.with_context(|| format!("cannot listen on {}", options.listen))?;
    // Calls to replicas elsewhere would carry keys and the token out, wherever this one listens.
    let is_here =
        |replica: &String| replica.parse::<AllowedPeer>().is_ok_and(|it| it.is_loopback());
    let of_shards =
        options.shards.iter().flat_map(|list| list.addresses().map(|(_, address)| address));
    let others: Vec<_> = options.replicas.iter().chain(of_shards).collect();
    let is_loopback = resolved.iter().all(|address| address.ip().is_loopback())
        && others.iter().copied().all(is_here);
    let security = Arc::new(options.credentials.load(is_loopback, !others.is_empty())?);
    tokio::spawn(Arc::clone(&security).keep_fresh());
    tracing::info!(
        "TLS is {}, and clients need {}",
        if security.has_tls() { "on" } else { "off" },
        if security.guards_clients() { "a token" } else { "no token" }
    );

    let listener = TcpListener::bind(&resolved[..]).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    rustix::net::listen(&listener, LISTEN_BACKLOG)?;
    let address: SocketAddr = listener.local_addr()?;
    let admin = match &options.admin_listen {
        Some(address) => Some(bind_admin_port(address).await?),
        None => None,
    };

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
    let peers = Peers::new(options.allow_peer, address.ip())
        .allowing_plaintext(options.credentials.allow_plaintext);
    let (replicas, shards) = (options.replicas.into_iter().collect(), options.shards);
    let config = Config {
        address: address.to_string(),
        admin,
        budget,
        limits,
        peers,
        replicas,
        shards,
        is_always_replica: options.always_replica,
        security,
    };
    server::run(platform, config, server::incoming(listener), stop).await
}

async fn bind_admin_port(address: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("health and metrics are at {}", listener.local_addr()?);
    Ok(listener)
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
    let mut system = sysinfo::System::new()?;
    let pid = sysinfo::get_current_pid()?;
    system.refresh_memory();
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), false);
    let cgroup = system.process(pid).and_then(sysinfo::Process::cgroup_limits);
    Ok(cgroup.map_or(system.total_memory(), |limits| limits.total_memory))
}
