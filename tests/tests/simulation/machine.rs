//! One simulated machine, and the server that runs on it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bloomsmith::catalog::Catalog;
use bloomsmith::platform::{Platform, Safeguard, SteadyClock, Workers};
use bloomsmith::server::{self, Config, Limits, Peers, ShardList};
use bloomsmith::store::Store;
use bloomsmith_client::Connector;
use bloomsmith_filter::Budget;
use bloomsmith_tests::SimDisk;
use futures_util::stream;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tonic::transport::{Channel, Endpoint, Uri};
use turmoil::net::{TcpListener, TcpStream};
use uuid::Uuid;

use crate::seed::{millis, now, one_in};

const PORT: u16 = 50051;

/// The most that two clocks differ by. Windows allow a twentieth of their length.
pub const SKEW: Duration = Duration::from_millis(200);

/// The hosts whose names lead a machine to another host, or nowhere, though they can dial it.
pub type Detours = Arc<Mutex<BTreeMap<String, Option<String>>>>;

pub struct Machine {
    pub index: usize,
    pub shard: u16,
    pub host: String,
    pub disk: RefCell<SimDisk>,
    /// Counts the times that its disk lost keys.
    pub losses: Cell<u32>,
    /// Its disk was rolled back, and it will start over once it notices.
    pub is_doomed: Cell<bool>,
    /// Its files before any key was added.
    pub empty_files: RefCell<BTreeMap<String, Vec<u8>>>,
    /// `--replicas` at the next start.
    pub replicas: RefCell<BTreeSet<String>>,
    /// `--shards`, which takes the place of that.
    pub shards: RefCell<Option<ShardList>>,
    pub is_wanted: Cell<bool>,
    /// The operator is removing it, and keeps it running meanwhile.
    pub is_spared: Cell<bool>,
    pub down_until: Cell<Duration>,
    pub process: RefCell<Option<Process>>,
    pub detours: Detours,
    /// `--max-memory` and `--max-filters`.
    pub budget: Cell<u64>,
    pub max_filters: Cell<usize>,
    /// In milliseconds, on top of `skew`.
    pub clock_error: Arc<AtomicI64>,
    skew: Duration,
}

pub struct Process {
    /// The disk's runs that had ended when it started.
    pub run: u64,
    pub stop: CancellationToken,
    pub exit: Option<anyhow::Result<()>>,
}

impl Machine {
    pub fn new(index: usize, shard: u16) -> Self {
        Self {
            index,
            shard,
            host: format!("n{index}"),
            disk: SimDisk::new(fastrand::u64(..)).into(),
            losses: Cell::default(),
            is_doomed: Cell::default(),
            empty_files: RefCell::default(),
            replicas: RefCell::default(),
            shards: RefCell::default(),
            is_wanted: Cell::default(),
            is_spared: Cell::default(),
            down_until: Cell::default(),
            process: RefCell::default(),
            detours: Detours::default(),
            budget: Cell::new(1 << 30),
            max_filters: Cell::new(1 << 20),
            clock_error: Arc::default(),
            skew: SKEW.mul_f64(fastrand::f64()),
        }
    }

    pub fn address(&self) -> String {
        format!("{}:{PORT}", self.host)
    }

    /// Ends its process too.
    pub fn replace_disk(&self, files: &BTreeMap<String, Vec<u8>>) {
        let mut disk = self.disk.borrow_mut();
        disk.power_cut();
        let new = disk_with(files);
        // The count of runs is how its process is found to have ended.
        (0..disk.runs_ended()).for_each(|_| new.crash());
        *disk = new;
    }

    /// Like SIGTERM.
    pub fn stop(&self) {
        self.process.borrow().iter().for_each(|process| process.stop.cancel());
    }

    /// Read from a copy of its disk, since no call shows all of it.
    pub fn catalog(&self) -> anyhow::Result<Catalog> {
        let copy = disk_with(&self.disk.borrow().files());
        let store = Store::open(self.platform(&copy, None), Budget::new(1 << 30))?;
        Ok(store.manifest.catalog(Catalog::clone))
    }

    fn platform(&self, disk: &SimDisk, left_out: Option<Safeguard>) -> Platform {
        let skew = self.skew;
        let detours = Arc::clone(&self.detours);
        let clock_error = Arc::clone(&self.clock_error);
        let read_clock = move || {
            let millis = clock_error.load(SeqCst);
            let error = Duration::from_millis(millis.unsigned_abs());
            let right = wall_clock() + skew;
            (if millis < 0 { right - error } else { right + error }, now())
        };
        Platform {
            disk: disk.mount(),
            clock: Arc::new(SteadyClock::new(read_clock)),
            new_id: Arc::new(|| Uuid::from_u128(fastrand::u128(..))),
            dial: Arc::new(move |endpoint| dial(&endpoint, Arc::clone(&detours))),
            workers: Workers::InPlace(|| if one_in(200) { millis(20..200) } else { millis(0..4) }),
            left_out,
        }
    }

    pub async fn serve(&self, left_out: Option<Safeguard>) -> turmoil::Result {
        let Some(stop) = self.process.borrow().as_ref().map(|it| it.stop.clone()) else {
            return Ok(());
        };
        let platform = self.platform(&self.disk.borrow(), left_out);
        let config = Config {
            shards: self.shards.borrow().clone(),
            is_always_replica: false,
            security: Arc::default(),
            address: self.address(),
            admin: None,
            budget: self.budget.get(),
            limits: Limits { filters: self.max_filters.get(), ..Limits::for_memory(2 << 30) },
            peers: Peers::new(Vec::new(), Ipv4Addr::LOCALHOST.into()).dialling_by(sdk_connector()),
            replicas: self.replicas.borrow().clone(),
        };
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        let incoming = stream::unfold(listener, |listener| async {
            Some((listener.accept().await, listener))
        });
        let exit = server::run(platform, config, incoming, stop.cancelled()).await;
        if let Some(process) = &mut *self.process.borrow_mut() {
            process.exit = Some(exit);
        }
        // Only a crash makes turmoil drop the tasks and sockets that are left.
        std::future::pending().await
    }
}

fn disk_with(files: &BTreeMap<String, Vec<u8>>) -> SimDisk {
    let disk = SimDisk::new(fastrand::u64(..));
    files.iter().for_each(|(name, bytes)| disk.put(name, bytes));
    disk
}

pub fn wall_clock() -> SystemTime {
    SystemTime::UNIX_EPOCH + turmoil::since_epoch().unwrap_or_default()
}

pub fn dial(endpoint: &Endpoint, detours: Detours) -> Channel {
    endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: Uri| {
        let host = uri.host().unwrap_or_default().to_owned();
        let host = detours.lock().unwrap().get(&host).cloned().unwrap_or(Some(host));
        Box::pin(async move {
            let Some(host) = host else { return std::future::pending().await };
            TcpStream::connect((host, PORT)).await.map(TokioIo::new)
        })
    }))
}

/// The SDK would look a name up for real, so for it each machine is a port of this address.
pub fn sdk_addresses(nodes: &[usize]) -> String {
    let each = nodes.iter().map(|node| format!("{}:{}", Ipv4Addr::LOCALHOST, node + 1));
    each.collect::<Vec<_>>().join(",")
}

pub fn sdk_connector() -> Connector {
    Connector::new(|to| TcpStream::connect((format!("n{}", to.port() - 1), PORT)))
}
