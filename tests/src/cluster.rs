//! Real replicas, known by their numbers.
//!
//! Starting and stopping them blocks, so a test with tasks needs a runtime with several threads.

pub mod faults;
mod load;
mod network;

use std::net::{Ipv4Addr, TcpListener};
use std::ops::{Index, IndexMut, Range};

use bloomsmith_client::{
    Client, ClusterStatus, Consistency, Digest, Filter, ReplicaState, ReplicaStatus,
};

use crate::Server;
use crate::wait::{WAIT_TIMEOUT, holds, until};
pub use load::{Load, Tally};
pub use network::Network;

/// Addresses for replicas, and the servers that have been launched at them.
pub struct Cluster {
    seats: Vec<Seat>,
    /// After the servers, so that none of them calls a port that it has given up.
    network: Option<Network>,
}

struct Seat {
    listen: String,
    server: Option<Server>,
}

impl Cluster {
    /// Addresses for `size` replicas that reach each other directly. None runs yet.
    pub fn plan(size: usize) -> Self {
        let seats = (0..size).map(|_| Seat { listen: own_address(), server: None });
        Self { seats: seats.collect(), network: None }
    }

    /// Makes the replicas reach each other through a [`Network`]. Clients stay direct.
    #[must_use]
    pub fn with_network(mut self) -> Self {
        self.network = Some(Network::start(self.seats.iter().map(|seat| seat.listen.clone())));
        self
    }

    /// Launches every replica with default settings, and waits until all are ready.
    pub async fn start(mut self) -> Self {
        let all = 0..self.seats.len();
        all.clone().for_each(|replica| self.launch(replica, all.clone(), &[]));
        self.settle(all).await;
        self
    }

    /// Starts a replica with `listed` as its `--replicas`, on its old disk if it has one. If it
    /// runs, it is killed first. With an empty range it is a single server.
    pub fn launch(&mut self, replica: usize, listed: Range<usize>, args: &[&str]) {
        let list = listed.map(|other| format!("--replicas={}", self.name(other))).collect();
        self.launch_with(replica, list, args);
    }

    /// Launches every server as one of `shard_count` equal groups, and waits until all are ready.
    pub async fn start_sharded(mut self, shard_count: usize, args: &[&str]) -> Self {
        let size = self.seats.len() / shard_count;
        let groups: Vec<_> =
            (0..shard_count).map(|shard| shard * size..(shard + 1) * size).collect();
        (0..self.seats.len()).for_each(|server| self.launch_sharded(server, &groups, args));
        self.settle_shards(0..self.seats.len()).await;
        self
    }

    /// Like [`launch`](Self::launch), with `groups` as its `--shards`.
    pub fn launch_sharded(&mut self, server: usize, groups: &[Range<usize>], args: &[&str]) {
        let names = |group: &Range<usize>| {
            group.clone().map(|it| self.name(it)).collect::<Vec<_>>().join(",")
        };
        let list = groups.iter().map(names).collect::<Vec<_>>().join(";");
        self.launch_with(server, vec![format!("--shards={list}")], args);
    }

    /// Waits until each of these servers, which are all that are listed, finds all of them ready.
    pub async fn settle_shards(&self, servers: Range<usize>) {
        for server in servers.clone() {
            self.until_status(server, "all shards to be ready", |status| {
                let ready =
                    status.replicas.iter().filter(|it| it.state == Some(ReplicaState::Ready));
                ready.count() == servers.len() && status.ready && !status.changing
            })
            .await;
        }
    }

    fn launch_with(&mut self, replica: usize, list: Vec<String>, args: &[&str]) {
        let args: Vec<_> = list.iter().map(String::as_str).chain(args.iter().copied()).collect();
        let Seat { listen, server } = &mut self.seats[replica];
        match server {
            Some(server) => server.restart_at(listen, &args),
            None => *server = Some(Server::start_at(listen, &args)),
        }
        self.introduce(replica);
    }

    /// Launches a replica as it was last launched.
    pub fn restart(&mut self, replica: usize) {
        self[replica].restart();
        self.introduce(replica);
    }

    fn introduce(&self, replica: usize) {
        if let Some(network) = &self.network {
            network.introduce(replica, self[replica].pid());
        }
    }

    /// The network of [`with_network`](Self::with_network).
    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("a cluster with a network")
    }

    /// A replica's entry in `--replicas`.
    pub fn name(&self, replica: usize) -> &str {
        self.network.as_ref().map_or(&self.seats[replica].listen, |network| network.name(replica))
    }

    /// What a client is given to use any of these replicas.
    pub fn addrs(&self, replicas: Range<usize>) -> String {
        let addrs: Vec<_> = self.seats[replicas].iter().map(|seat| seat.listen.as_str()).collect();
        addrs.join(",")
    }

    /// A client of one replica, which waits as long as a busy machine needs. A replica that starts
    /// over within its process, to join another cluster, resets the connections that are opening.
    pub async fn client(&self, replica: usize) -> Client {
        until("a running replica", async || {
            let builder = Client::builder(&self.seats[replica].listen);
            Ok(builder.timeout(WAIT_TIMEOUT).retries(u32::MAX).connect().await?)
        })
        .await
    }

    /// A client of every replica with default settings, which is on `replica` until it has to move.
    pub async fn client_starting_at(&self, replica: usize) -> Client {
        until("a client to choose the replica", async || {
            let client = Client::connect(self.addrs(0..self.seats.len())).await?;
            let status = client.status().await?;
            let called = status.replicas.iter().find(|it| it.called);
            let called = called.and_then(|it| it.address.as_deref());
            holds(called == Some(self.name(replica)), &status).map(|()| client)
        })
        .await
    }

    /// A filter as one replica has it, at `local` consistency.
    pub async fn local(&self, replica: usize, name: &str) -> Filter {
        self.client(replica).await.with_consistency(Consistency::Local).filter(name)
    }

    /// Waits until a replica's status is as `is_awaited` wants it.
    pub async fn until_status(
        &self,
        replica: usize,
        what: &str,
        is_awaited: impl Fn(&ClusterStatus) -> bool,
    ) -> ClusterStatus {
        let client = self.client(replica).await;
        until(what, async || {
            let status = client.status().await?;
            holds(is_awaited(&status), &status).map(|()| status)
        })
        .await
    }

    /// Waits until each of `members` finds all of them ready, and nobody else a member.
    pub async fn settle(&self, members: Range<usize>) {
        let mut names: Vec<_> = members.clone().map(|it| Some(self.name(it))).collect();
        names.sort_unstable();
        for replica in members {
            self.until_status(replica, "the members to be ready", |status| {
                let outside = Some(ReplicaState::Outside);
                let mut members = status.replicas.iter().filter(|it| it.state != outside);
                members.clone().map(|it| it.address.as_deref()).eq(names.iter().copied())
                    && members.all(|it| it.state == Some(ReplicaState::Ready))
                    && status.ready
                    && !status.changing
            })
            .await;
        }
    }

    /// The writer of three running replicas, and then the two others.
    pub async fn by_role(&self) -> [usize; 3] {
        let writer = self.writer().await;
        [0, 1, 2].map(|after| (writer + after) % 3)
    }

    /// The replica that is the writer, once there is one.
    pub async fn writer(&self) -> usize {
        let is_writer = |replica: &ReplicaStatus| replica.leader;
        let status = self.until_status(0, "a writer", |it| it.replicas.iter().any(is_writer)).await;
        let address = status.replicas.into_iter().find(is_writer).and_then(|it| it.address);
        let is_listed_so = |&replica: &usize| Some(self.name(replica)) == address.as_deref();
        (0..self.seats.len()).find(is_listed_so).expect("a listed writer")
    }

    /// Waits until these replicas hold the same bits for a filter.
    pub async fn converge(&self, replicas: impl IntoIterator<Item = usize>, name: &str) -> Digest {
        let mut copies = Vec::new();
        for replica in replicas {
            copies.push(self.local(replica, name).await);
        }
        until(&format!("equal digests of {name}"), async || {
            let digests = futures_util::future::try_join_all(copies.iter().map(Filter::digest));
            let digests = digests.await?;
            holds(digests.iter().all(|it| *it == digests[0]), &digests).map(|()| digests[0])
        })
        .await
    }
}

impl Index<usize> for Cluster {
    type Output = Server;

    fn index(&self, replica: usize) -> &Server {
        self.seats[replica].server.as_ref().expect("a launched replica")
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, replica: usize) -> &mut Server {
        self.seats[replica].server.as_mut().expect("a launched replica")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for (number, seat) in self.seats.iter().enumerate().filter(|_| std::thread::panicking()) {
            let log = seat.server.as_ref().map(Server::log).unwrap_or_default();
            eprintln!("replica {number}, {}, logged:\n{log}", self.name(number));
        }
    }
}

/// A free port on a random one of the 16 million loopback addresses. Nothing else binds that
/// address, so the port stays free while its replica is down.
pub fn own_address() -> String {
    let ip = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
    let listener = TcpListener::bind((ip, 0)).expect("a free port");
    listener.local_addr().expect("an address").to_string()
}
