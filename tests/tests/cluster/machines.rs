//! Servers in this process, on real sockets, with disks, clocks and names that a test can spoil.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use bloomsmith::platform::{Platform, SteadyClock, Workers};
use bloomsmith::server::{self, Config, Limits, Peers, ShardList};
use bloomsmith_client::{Client, ClusterStatus, Consistency, Filter, ReplicaState};
use bloomsmith_tests::SimDisk;
use bloomsmith_tests::cluster::own_address;
use bloomsmith_tests::wait::{holds, until};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tonic::transport::Uri;

pub type Files = BTreeMap<String, Vec<u8>>;

/// Where names lead, if not to their own address, and how long a look-up takes.
#[derive(Clone, Default)]
pub struct Names {
    pub wrong: BTreeMap<String, String>,
    pub delay: Duration,
}

pub struct Machine {
    pub address: String,
    pub names: Arc<Mutex<Names>>,
    pub budget: Mutex<u64>,
    disk: Mutex<SimDisk>,
    seconds_ahead: Arc<AtomicI64>,
    runtime: Mutex<Option<Runtime>>,
}

pub struct Machines(Vec<Machine>);

impl Deref for Machines {
    type Target = [Machine];

    fn deref(&self) -> &[Machine] {
        &self.0
    }
}

impl Machines {
    pub fn new(count: usize) -> Self {
        let machine = |_| Machine {
            address: own_address(),
            names: Arc::default(),
            budget: Mutex::new(256 << 20),
            disk: SimDisk::new(0).into(),
            seconds_ahead: Arc::default(),
            runtime: Mutex::default(),
        };
        Self((0..count).map(machine).collect())
    }

    /// A cluster on the first three of `count` machines.
    pub async fn three_of(count: usize) -> Self {
        let machines = Self::new(count);
        machines.start(0..3, 0..3);
        machines.settle(0..3).await;
        machines
    }

    /// Kills those that run first. With nothing `listed`, each is a single server.
    pub fn start(&self, which: impl IntoIterator<Item = usize>, listed: Range<usize>) {
        let listed: Vec<_> = self[listed].iter().map(|it| it.address.clone()).collect();
        which.into_iter().for_each(|at| self[at].start(listed.clone(), None));
    }

    /// Starts each as a shard of one server.
    pub fn start_as_shards(&self) {
        let addresses: Vec<_> = self.iter().map(|it| it.address.as_str()).collect();
        let list = addresses.join(";");
        self.iter().for_each(|machine| machine.start(Vec::new(), Some(list.parse().unwrap())));
    }

    pub fn kill(&self, which: impl IntoIterator<Item = usize>) {
        which.into_iter().for_each(|at| self[at].kill());
    }

    /// Waits until each finds all of them ready and without a problem, and nobody else a member.
    pub async fn settle(&self, members: Range<usize>) {
        for machine in &self[members.clone()] {
            let is_settled = |status: &ClusterStatus| {
                let mut known = status.replicas.iter().filter(|it| it.id.is_some());
                known.clone().count() == members.len()
                    && known.all(|it| it.state == Some(ReplicaState::Ready) && it.problem.is_none())
                    && !status.changing
            };
            machine.until("the members to be ready", is_settled).await;
        }
    }
}

impl Machine {
    fn start(&self, listed: Vec<String>, shards: Option<ShardList>) {
        self.kill();
        let ahead = Arc::clone(&self.seconds_ahead);
        let names = Arc::clone(&self.names);
        let wall = SystemTime::now();
        let began = Instant::now();
        let read = move || {
            let steady = began.elapsed();
            let ahead = ahead.load(SeqCst);
            let error = Duration::from_secs(ahead.unsigned_abs());
            (if ahead < 0 { wall - error } else { wall + error } + steady, steady)
        };
        let connector = tower::service_fn(move |uri: Uri| {
            let name = uri.authority().unwrap().to_string();
            let names = names.lock().unwrap().clone();
            Box::pin(async move {
                tokio::time::sleep(names.delay).await;
                let stream = TcpStream::connect(names.wrong.get(&name).unwrap_or(&name)).await?;
                stream.set_nodelay(true).map(|()| TokioIo::new(stream))
            })
        });
        let platform = Platform {
            disk: self.disk().mount(),
            clock: Arc::new(SteadyClock::new(read)),
            new_id: Arc::new(uuid::Uuid::new_v4),
            // The real connector's timeout does not cover the look-up either.
            dial: Arc::new(move |endpoint| {
                endpoint
                    .connect_timeout(Duration::from_secs(60))
                    .connect_with_connector_lazy(connector.clone())
            }),
            workers: Workers::Threads,
            left_out: None,
        };
        let config = Config {
            shards,
            is_always_replica: false,
            security: Arc::default(),
            address: self.address.clone(),
            admin: None,
            budget: *self.budget.lock().unwrap(),
            limits: Limits::for_memory(2 << 30),
            peers: Peers::new(Vec::new(), Ipv4Addr::LOCALHOST.into()),
            replicas: listed.into_iter().collect(),
        };
        let runtime = Runtime::new().unwrap();
        let incoming = {
            let _inside = runtime.enter();
            let listener = std::net::TcpListener::bind(&self.address).unwrap();
            listener.set_nonblocking(true).unwrap();
            server::incoming(listener.try_into().unwrap())
        };
        runtime.spawn(async {
            let exit = server::run(platform, config, incoming, std::future::pending()).await;
            eprintln!("a server exited: {exit:?}");
        });
        *self.runtime.lock().unwrap() = Some(runtime);
    }

    pub fn kill(&self) {
        let Some(runtime) = self.runtime.lock().unwrap().take() else { return };
        // Another runtime does not allow the drop.
        std::thread::spawn(move || drop(runtime)).join().unwrap();
        self.disk().crash();
    }

    pub fn disk(&self) -> SimDisk {
        self.disk.lock().unwrap().clone()
    }

    /// Kills it, and gives it a disk with these files.
    pub fn put_disk(&self, files: &Files) {
        self.kill();
        let disk = SimDisk::new(0);
        files.iter().for_each(|(name, bytes)| disk.put(name, bytes));
        *self.disk.lock().unwrap() = disk;
    }

    pub fn set_clock(&self, seconds_ahead: i64) {
        self.seconds_ahead.store(seconds_ahead, SeqCst);
    }

    /// A client that waits as long as a busy machine needs.
    pub async fn client(&self) -> Client {
        let builder = Client::builder(&self.address).timeout(Duration::from_secs(60));
        builder.retries(u32::MAX).connect().await.unwrap()
    }

    /// A filter whose calls show this server's first answer.
    pub async fn once(&self, name: &str) -> Filter {
        Client::builder(&self.address).retries(0).connect().await.unwrap().filter(name)
    }

    pub async fn local(&self, name: &str) -> Filter {
        self.client().await.with_consistency(Consistency::Local).filter(name)
    }

    pub async fn until(
        &self,
        what: &str,
        is_awaited: impl Fn(&ClusterStatus) -> bool,
    ) -> ClusterStatus {
        let client = self.client().await;
        until(what, async || {
            let status = client.status().await?;
            holds(is_awaited(&status), &status).map(|()| status)
        })
        .await
    }

    /// Waits until it is unready, and says `phrase` of itself.
    pub async fn until_unready(&self, phrase: &str) -> ClusterStatus {
        let says_it = |status: &ClusterStatus| {
            let own = status.replicas.iter().find(|it| it.called);
            !status.ready
                && own.and_then(|it| it.problem.as_ref()).is_some_and(|it| it.contains(phrase))
        };
        self.until(phrase, says_it).await
    }

    pub async fn id(&self) -> String {
        let status = self.client().await.status().await.unwrap();
        status.replicas.into_iter().find(|it| it.called).unwrap().id.unwrap()
    }

    /// Waits until its disk has the latest mark of `other`, which is idle.
    pub async fn until_witness_of(&self, other: &Self) {
        let runs = |machine: &Self| -> Option<serde_json::Value> {
            let bytes = machine.disk().read("runs")?;
            serde_json::Deserializer::from_slice(&bytes[40..]).into_iter().next()?.ok()
        };
        until("a mark to be witnessed", async || {
            let (ours, theirs) = runs(self).zip(runs(other)).ok_or("no file yet")?;
            let mark = theirs["runs"].as_array().and_then(|runs| runs.last());
            holds(ours["witnessed"].get(theirs["owner"].to_string()) == mark, &(&ours, &theirs))
        })
        .await;
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.kill();
    }
}
