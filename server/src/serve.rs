//! `bloomsmith serve`: from options to a running server.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bloomsmith_filter::{Budget, Resources};
use bytesize::ByteSize;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::clock::SteadyClock;
use crate::grpc;
use crate::peer::{AllowedPeer, Peers};
use crate::store::Store;

/// How often idle filters give back the memory of expired slots.
const EXPIRY_PERIOD: Duration = Duration::from_secs(1);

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
    /// The most memory that filters may take, such as 4GiB [default: 60% of the container's limit,
    /// or of the machine's memory]
    #[arg(long, env = "BLOOMSMITH_MAX_MEMORY", value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    /// A server that merges may pull from. Repeat it, or separate several with commas
    #[arg(long, env = "BLOOMSMITH_ALLOW_PEER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow_peer: Vec<AllowedPeer>,
}

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_env_var("BLOOMSMITH_LOG")
        .with_default_directive(tracing::Level::INFO.into())
        .from_env()
        .context("BLOOMSMITH_LOG is not a log filter")?;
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
    let Options { listen, data_dir, max_memory, allow_peer } = options;
    let stop = stop_signal().context("cannot handle signals")?;
    let listener =
        TcpListener::bind(&listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let address: SocketAddr = listener.local_addr()?;

    let budget = Budget::new(match max_memory {
        Some(size) => size.as_u64(),
        // The rest is for messages in flight and the page cache.
        None => available_memory().context("cannot measure memory; set --max-memory")? / 5 * 3,
    });
    tracing::info!("filters may take {}", ByteSize(budget.limit()));
    let resources = Resources { budget, clock: Some(Arc::new(SteadyClock::system())) };
    let store = Arc::new(Store::open(&data_dir, resources)?);
    tokio::spawn(expire_slots(Arc::clone(&store)));

    let peers = Peers::new(allow_peer, address.ip());
    tracing::info!("listening on {address}");
    grpc::serve(listener, store, peers, stop).await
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

async fn expire_slots(store: Arc<Store>) {
    loop {
        tokio::time::sleep(EXPIRY_PERIOD).await;
        let store = Arc::clone(&store);
        if tokio::task::spawn_blocking(move || store.expire()).await.is_err() {
            return;
        }
    }
}
