//! One server, from opening its data to closing it, on any platform and any source of connections.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use bloomsmith_filter::Budget;
use futures_util::{Stream, stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::admin::AdminPort;
use crate::grpc::{Acceptor, HealthBoard, add_client_routes, starting_routes};
pub use crate::limits::Limits;
use crate::limits::{Pools, StorageLimits};
use crate::metrics::Metrics;
pub use crate::peers::{AllowedPeer, Peers};
use crate::platform::Platform;
use crate::replication::{
    self, Dialer, Displacement, Replica, ReplicaConfig, Restart, SingleServerRpc, replica_rpc,
};
use crate::routing::writer_rpc;
use crate::security::Security;
use crate::service::{ClusterMember, Deployment, Lookout, Monitor, Service};
pub use crate::shards::ShardList;
use crate::shards::{Position, Shards, Unplaced, shard_rpc};
use crate::store::{ClockFile, Store, run_upkeep};
use crate::subscriptions::{Confirmers, Sources};
use crate::writer::WriterRole;

/// How long calls get to finish once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Config {
    /// For the log.
    pub address: String,
    /// For health and metrics.
    pub admin: Option<TcpListener>,
    /// The memory that filters may take.
    pub budget: u64,
    pub limits: Limits,
    pub peers: Peers,
    /// Empty for a single server.
    pub replicas: BTreeSet<String>,
    /// In place of `replicas`.
    pub shards: Option<ShardList>,
    /// Even as the only server of its shard.
    pub is_always_replica: bool,
    pub security: Arc<Security>,
}

/// What lasts through a replica's restarts within the process.
struct Server {
    address: String,
    limits: Limits,
    peers: Arc<Peers>,
    replicas: BTreeSet<String>,
    /// None without shards.
    position: Option<Position>,
    security: Arc<Security>,
    store: Arc<Store>,
    health: HealthBoard,
    metrics: Arc<Metrics>,
    /// For the admin port.
    monitor: watch::Sender<Option<Monitor>>,
}

/// The connections of a listener, each with its client's address.
pub fn incoming(listener: TcpListener) -> impl Stream<Item = io::Result<(TcpStream, SocketAddr)>> {
    stream::poll_fn(move |context| {
        let (socket, address) = ready!(listener.poll_accept(context))?;
        // A connection that has broken already is found out by its first read.
        let _ = socket.set_nodelay(true);
        Poll::Ready(Some(Ok((socket, address))))
    })
}

/// Serves until `stop` completes and calls have drained.
pub async fn run<Io: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    platform: Platform,
    config: Config,
    incoming: impl Stream<Item = io::Result<(Io, SocketAddr)>>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let Config {
        address,
        admin,
        budget,
        limits,
        peers,
        mut replicas,
        shards,
        is_always_replica,
        security,
    } = config;
    let health = HealthBoard::new();
    let metrics = Arc::new(Metrics::new()?);
    let monitor = watch::Sender::new(None);
    // First, so that probes get answers while the filters load.
    let mut admin_task = JoinSet::new();
    if let Some(listener) = admin {
        let port = AdminPort::new(health.clone(), Arc::clone(&metrics), monitor.subscribe());
        admin_task.spawn(port.serve(listener));
    }

    let platform = Platform { disk: metrics.observe(platform.disk), ..platform };
    let workers = platform.workers;
    let (mut incoming, mut stop) = (Box::pin(incoming), pin!(stop));
    let mut position = None;
    if let Some(list) = shards {
        let dialer =
            Arc::new(Dialer { platform: platform.clone(), security: Arc::clone(&security) });
        let unplaced = Unplaced { list, run_id: platform.new_number(), dialer };
        tracing::info!("listening on {address}");
        tracing::info!("waiting to find this server among the addresses of --shards");
        let found = tokio::select! {
            biased;
            () = &mut stop => return Ok(()),
            found = find_position(&unplaced, &health, &metrics, limits, &mut incoming) => found,
        };
        replicas = found.list.group(found.shard);
        // A shard of one runs as a single server, which is faster, unless it has had replicas.
        let disk = platform.clone();
        let may_be_single = replicas.len() == 1 && !is_always_replica;
        if may_be_single && !workers.run(move || replication::was_replica(&disk)).await?? {
            replicas.clear();
        }
        position = Some(found);
    }
    let is_replica = !replicas.is_empty();
    let store =
        workers.run(move || open_store(&platform, &Budget::new(budget), is_replica)).await??;
    check_shards(&store, position.as_ref()).map_err(|error| anyhow!(error.cause()))?;
    let clock_file = ClockFile::new(Arc::clone(&store));
    let mut store_tasks = JoinSet::new();
    store_tasks.spawn(run_upkeep(Arc::clone(&store)));
    store_tasks.spawn(clock_file.clone().keep_saved());

    let peers = Arc::new(peers);
    let server = Server {
        address,
        limits,
        peers,
        replicas,
        position,
        security,
        store,
        health,
        metrics,
        monitor,
    };
    let mut next_run = Some((incoming, Restart::Unchanged));
    while let Some((incoming, restart)) = next_run {
        next_run = server.run_once(incoming, restart, &mut stop).await?;
    }

    drop(store_tasks);
    // Without it, keys stay a little longer.
    let _ = clock_file.save().await;
    Ok(server.store.blocking(Store::close).await?)
}

impl Server {
    /// Serves until it is told to end, and calls have drained. Gives `incoming` back if that was by
    /// the replica, which wants to start again.
    async fn run_once<Io, Incoming>(
        &self,
        mut incoming: Incoming,
        restart: Restart,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<Option<(Incoming, Restart)>>
    where
        Io: AsyncRead + AsyncWrite + Send + Unpin + 'static,
        Incoming: Stream<Item = io::Result<(Io, SocketAddr)>> + Unpin,
    {
        let deployment = self.deploy(restart).await?;
        let pools = Arc::new(Pools::new(self.limits.memory_bytes));
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(&pools).hang_up_on_stalled_clients());
        if let Some(ClusterMember { replica, writer_role }) = &deployment.member {
            tasks.spawn(Arc::clone(replica).run());
            tasks.spawn(Arc::clone(writer_role).run());
        }

        let stopping = CancellationToken::new();
        let monitor = Monitor::new(deployment.clone(), Arc::clone(&self.security));
        tasks.spawn(Lookout::new(monitor.clone(), Arc::clone(&self.metrics)).run());
        let service = Arc::new(Service::new(
            deployment.clone(),
            monitor.clone(),
            Arc::clone(&pools),
            Arc::clone(&self.metrics),
            stopping.clone(),
        ));
        let mut routes = replica_routes(&deployment, &stopping);
        if let (Some(shards), Some(sharded)) = (&deployment.shards, &service.sharded) {
            tasks.spawn(Arc::clone(shards).watch());
            tasks.spawn(Arc::clone(&sharded.steward).run());
            let Position { list, run_id, .. } = shards.position.clone();
            routes = routes.add_service(shard_rpc(
                list,
                run_id,
                Some(Arc::clone(&sharded.own_parts)),
                stopping.clone(),
            ));
        }
        let routes = add_client_routes(routes, &service, &monitor, &self.health)?;
        let security = Arc::clone(&self.security);
        let metrics = Arc::clone(&self.metrics);
        let acceptor =
            Acceptor::new(routes, security, metrics, self.limits, pools, stopping.clone());
        self.monitor.send_replace(Some(monitor.clone()));
        self.health.post(monitor.health());
        if self.position.is_none() {
            tracing::info!("listening on {}", self.address);
        }

        let ending = async {
            let restart = self.wait_for_end(&deployment, &monitor, stop).await;
            tracing::info!("shutting down");
            // Clients move and another replica takes over, while this one still answers.
            self.health.close();
            if let Some(member) = &deployment.member {
                member.writer_role.step_down().await;
            }
            stopping.cancel();
            restart
        };
        let (restart, connections) = tokio::join!(ending, acceptor.run(&mut incoming));
        // At a stop this closes the port, so that new clients are refused at once and go elsewhere.
        let next_run = restart.map(move |restart| (incoming, restart));
        drain(connections).await;
        drop(tasks);
        if let Some(replica) = deployment.replica() {
            replica.stop().await;
        }
        Ok(next_run)
    }

    async fn deploy(&self, restart: Restart) -> anyhow::Result<Deployment> {
        let store = Arc::clone(&self.store);
        let limits = StorageLimits {
            memory_bytes: store.resources.budget.limit(),
            filters: self.limits.filters,
        };
        let displacement = Arc::new(Displacement::default());
        let dialer = Arc::new(Dialer {
            platform: store.platform.clone(),
            security: Arc::clone(&self.security),
        });
        let shards = self
            .position
            .clone()
            .map(|position| Arc::new(Shards::new(position, store.clone(), &dialer)));
        let deployment = |member: Option<ClusterMember>| {
            let replica = member.as_ref().map(|member| Arc::clone(&member.replica));
            let confirmers = Confirmers::new(store.clone(), replica, displacement.clone());
            let sources = Sources { peers: self.peers.clone(), confirmers: confirmers.into() };
            let (store, displacement) = (store.clone(), displacement.clone());
            Deployment {
                store,
                limits,
                displacement,
                sources: sources.into(),
                member,
                shards: shards.clone(),
            }
        };
        if self.replicas.is_empty() {
            return Ok(deployment(None));
        }
        let config = ReplicaConfig {
            listed: self.replicas.clone(),
            limits,
            security: Arc::clone(&self.security),
            displacement: Arc::clone(&displacement),
            restart,
        };
        let replica = Replica::start(Arc::clone(&store), config).await?;
        let writer_role = Arc::new(WriterRole::new(Arc::clone(&replica)));
        Ok(deployment(Some(ClusterMember { replica, writer_role })))
    }

    /// Posts the health until `stop`, or until the replica wants the restart that is returned.
    async fn wait_for_end(
        &self,
        deployment: &Deployment,
        monitor: &Monitor,
        stop: impl Future<Output = ()>,
    ) -> Option<Restart> {
        let restart_wanted = async { Some(deployment.replica()?.recovery.restart_wanted().await) };
        tokio::select! {
            biased;
            () = stop => None,
            Some(restart) = restart_wanted => Some(restart),
            never = self.health.follow(monitor) => match never {},
        }
    }
}

/// Answers introductions and health checks meanwhile, and nothing else.
async fn find_position<Io: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    unplaced: &Unplaced,
    health: &HealthBoard,
    metrics: &Arc<Metrics>,
    limits: Limits,
    incoming: impl Stream<Item = io::Result<(Io, SocketAddr)>>,
) -> Position {
    let found = CancellationToken::new();
    let introductions = shard_rpc(unplaced.list.clone(), unplaced.run_id, None, found.clone());
    let routes = starting_routes(Routes::new(introductions), health);
    let (security, pools) =
        (Arc::clone(&unplaced.dialer.security), Pools::new(limits.memory_bytes));
    let acceptor =
        Acceptor::new(routes, security, Arc::clone(metrics), limits, pools.into(), found.clone());
    let finding = async {
        let _stop_accepting = found.drop_guard();
        unplaced.find_position().await
    };
    tokio::join!(finding, acceptor.run(incoming)).0
}

/// Refuses a directory that is another shard's, or whose filters have parts that are not listed.
fn check_shards(store: &Store, position: Option<&Position>) -> crate::error::Result<()> {
    store.filters.set_shard_count(position.map_or(1, |it| it.list.count()));
    let seat = store.manifest.catalog(|catalog| catalog.sharding().seat());
    if let Some((position, seat)) = position.zip(seat) {
        position.check_seat(seat)?;
    }
    store.filters.check_knows_all_shards()
}

/// The services that other replicas call.
fn replica_routes(deployment: &Deployment, stopping: &CancellationToken) -> Routes {
    let Some(ClusterMember { replica, writer_role }) = deployment.member.clone() else {
        return Routes::new(SingleServerRpc(Arc::clone(&deployment.displacement)));
    };
    Routes::new(replica_rpc(Arc::clone(&replica), stopping.clone())).add_service(writer_rpc(
        replica,
        writer_role,
        Arc::clone(&deployment.sources),
        stopping.clone(),
    ))
}

/// What has not ended in time is closed.
async fn drain(mut connections: JoinSet<()>) {
    let all_ended = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(DRAIN_TIMEOUT, all_ended).await.is_err() {
        tracing::warn!("some calls did not end in {DRAIN_TIMEOUT:?}");
    }
}

/// Blocks.
fn open_store(
    platform: &Platform,
    budget: &Budget,
    is_replica: bool,
) -> anyhow::Result<Arc<Store>> {
    ClockFile::load(platform);
    if is_replica {
        return replication::open_store(platform, budget);
    }
    let store = Store::open(platform.clone(), budget.clone())?;
    if let Some(identity) = store.manifest.identity() {
        // A replica has only some of its cluster's keys, and would answer "absent" for the rest.
        let is_replicas = identity.cluster.is_some()
            || (identity.former_cluster.is_some() && !identity.is_founder);
        ensure!(
            !is_replicas,
            "the data directory is a replica's, so start the server with --replicas"
        );
        store.manifest.set_identity(None)?;
    }
    Ok(Arc::new(store))
}
