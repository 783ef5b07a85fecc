//! The links between replicas, which can be cut, delayed and measured without root.
//!
//! Every replica must have the same list, so there is one relay in front of each, and not one for
//! each pair. A relay learns who is calling from the kernel's table of sockets.

use std::collections::BTreeMap;
use std::fs;
use std::future::pending;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

/// A relay in front of each replica, on threads of their own.
pub struct Network {
    names: Vec<String>,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

#[derive(Default)]
struct Shared {
    pids: Mutex<BTreeMap<usize, u32>>,
    /// The pairs of replicas between which nothing passes.
    cuts: watch::Sender<Vec<[usize; 2]>>,
    delay: Mutex<Duration>,
    /// Its callers are no replicas of its own, so nothing can be cut.
    is_open_to_all: bool,
    bytes: AtomicU64,
}

impl Network {
    pub(super) fn start(targets: impl Iterator<Item = String>) -> Self {
        Self::start_with(targets, Shared::default())
    }

    /// A way to these servers for anyone, on which all bytes take this long each way.
    pub fn long_way_to(targets: &str, one_way: Duration) -> Self {
        let shared = Shared { delay: one_way.into(), is_open_to_all: true, ..Shared::default() };
        Self::start_with(targets.split(',').map(String::from), shared)
    }

    /// Of all relays, with commas between them.
    pub fn addrs(&self) -> String {
        self.names.join(",")
    }

    fn start_with(targets: impl Iterator<Item = String>, shared: Shared) -> Self {
        let runtime = Runtime::new().expect("a runtime");
        let shared = Arc::new(shared);
        let relay = |(replica, target)| {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
            let port = listener.local_addr().expect("an address").port();
            runtime.spawn(Arc::clone(&shared).accept(listener, replica, target));
            format!("localhost:{port}")
        };
        Self { names: targets.enumerate().map(relay).collect(), shared, runtime: Some(runtime) }
    }

    pub(super) fn name(&self, replica: usize) -> &str {
        &self.names[replica]
    }

    pub(super) fn introduce(&self, replica: usize, pid: u32) {
        self.shared.pids.lock().expect("the pids").insert(replica, pid);
    }

    /// Holds all bytes between these replicas and the rest. As in a real partition, nothing tells
    /// them so.
    pub fn cut_off(&self, side: &[usize]) {
        let rest = (0..self.names.len()).filter(|replica| !side.contains(replica));
        let pairs = rest.flat_map(|other| side.iter().map(move |&one| [one, other]));
        self.shared.cuts.send_replace(pairs.collect());
    }

    /// Holds all bytes between these two, and between no others.
    pub fn cut_between(&self, one: usize, other: usize) {
        self.shared.cuts.send_replace(vec![[one, other]]);
    }

    /// Makes all bytes take this long, each way.
    pub fn delay(&self, one_way: Duration) {
        *self.shared.delay.lock().expect("the delay") = one_way;
    }

    /// Lets bytes pass again, those held included.
    pub fn heal(&self) {
        self.cut_off(&[]);
    }

    /// The bytes that all replicas have sent each other, without TCP's headers.
    pub fn bytes(&self) -> u64 {
        self.shared.bytes.load(Relaxed)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // The usual drop blocks, which another runtime does not allow.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Shared {
    async fn accept(
        self: Arc<Self>,
        listener: std::net::TcpListener,
        replica: usize,
        target: String,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        loop {
            let (caller, _) = listener.accept().await?;
            tokio::spawn(Arc::clone(&self).relay(caller, replica, target.clone()));
        }
    }

    async fn relay(
        self: Arc<Self>,
        mut caller: TcpStream,
        replica: usize,
        target: String,
    ) -> io::Result<()> {
        let from = if self.is_open_to_all { replica } else { self.identify(&caller).await? };
        let link = [from, replica];
        self.until_open(link).await;
        let mut callee = TcpStream::connect(target).await?;
        caller.set_nodelay(true).and(callee.set_nodelay(true))?;
        let (requests, to_caller) = caller.split();
        let (replies, to_callee) = callee.split();
        tokio::select! {
            ended = self.forward(link, requests, to_callee) => ended,
            ended = self.forward(link, replies, to_caller) => ended,
        }
    }

    async fn forward(
        &self,
        link: [usize; 2],
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> io::Result<()> {
        // Reading goes on while earlier bytes wait, so a delay does not limit the throughput.
        let (sender, mut pieces) = mpsc::channel(64);
        let read = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let piece = from.read(&mut buffer).await.map(|count| buffer[..count].to_vec());
                let due = Instant::now() + *self.delay.lock().expect("the delay");
                let is_last = piece.as_ref().map_or(true, Vec::is_empty);
                if sender.send((due, piece)).await.is_err() || is_last {
                    return pending().await;
                }
            }
        };
        let write = async {
            while let Some((due, piece)) = pieces.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.until_open(link).await;
                let piece: Vec<u8> = piece?;
                if piece.is_empty() {
                    break;
                }
                self.bytes.fetch_add(piece.len() as u64, Relaxed);
                to.write_all(&piece).await?;
            }
            Ok(())
        };
        tokio::select! {
            ended = write => ended,
            never = read => never,
        }
    }

    async fn until_open(&self, [one, other]: [usize; 2]) {
        let is_open =
            |cuts: &Vec<_>| !cuts.contains(&[one, other]) && !cuts.contains(&[other, one]);
        // The sender lives as long as `self`.
        let _ = self.cuts.subscribe().wait_for(is_open).await;
    }

    /// The replica at the other end. One that has just started may call before it is introduced.
    async fn identify(&self, caller: &TcpStream) -> io::Result<usize> {
        let from = caller.peer_addr()?.port();
        let to = caller.local_addr()?.port();
        // Reading the table takes milliseconds, which the other links must not wait for.
        let socket = tokio::task::spawn_blocking(move || socket_between(from, to)).await??;
        let gone = || io::Error::other("the caller has gone");
        let socket = socket.ok_or_else(gone)?;
        for _ in 0..20 {
            let pids = self.pids.lock().expect("the pids").clone();
            if let Some((replica, _)) = pids.into_iter().find(|it| has_open(it.1, &socket)) {
                return Ok(replica);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(gone())
    }
}

/// The name under which its process has open the socket from one loopback port to another.
fn socket_between(from: u16, to: u16) -> io::Result<Option<String>> {
    let [from, to] = [from, to].map(|port| format!(":{port:04X}"));
    let table = fs::read_to_string("/proc/net/tcp")?;
    Ok(table.lines().find_map(|line| {
        let [_, local, remote, _, _, _, _, _, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_it = local.ends_with(&from) && remote.ends_with(&to) && inode != "0";
        is_it.then(|| format!("socket:[{inode}]"))
    }))
}

fn has_open(pid: u32, socket: &str) -> bool {
    let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files.any(|file| fs::read_link(file.path()).is_ok_and(|name| name == Path::new(socket)))
}
