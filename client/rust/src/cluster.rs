//! The replicas of a cluster. A single server is a cluster of one.

use std::time::Duration;

use bloomsmith_proto as wire;

use crate::wire_enum::{contract_enum, from_wire};

contract_enum! {
    /// What a replica is doing.
    ReplicaState {
        /// A member that reaches a majority.
        Ready = "ready",
        /// A member that serves only [local](crate::Consistency::Local) calls, or whose disk fails.
        Degraded = "degraded",
        /// Not a member yet: the cluster is forming, or it is copying the filters.
        Joining = "joining",
        /// A member until its keys are safe on the others.
        Leaving = "leaving",
        /// It was removed, or belongs to another cluster.
        Outside = "outside",
        /// It does not answer.
        Unreachable = "unreachable",
    }
}

/// What the called server knows of its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// `None` for a single server, and before a cluster has formed. All shards share one.
    pub cluster_id: Option<String>,
    /// The called server can take calls at majority consistency.
    pub ready: bool,
    /// Replicas are joining or leaving.
    pub changing: bool,
    /// How many groups `--shards` has. 0 without that flag.
    pub shard_count: u32,
    /// In the order of their shards, and then of their addresses.
    pub replicas: Vec<ReplicaStatus>,
    /// The number of filters on the called server.
    pub filter_count: u64,
    /// The memory that they take.
    pub memory_bytes: u64,
    /// The memory that is kept for them beyond that, mostly for windows.
    pub memory_reserved_bytes: u64,
    /// The memory that they may take.
    pub memory_limit_bytes: u64,
}

/// One replica, as the called server sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaStatus {
    /// `HOST:PORT`, as in `--replicas`. For a single server, the address that was called.
    pub address: Option<String>,
    /// The position of its group in `--shards`, from 0. Its lag, skew and lead are then within that
    /// group. `None` without that flag.
    pub shard: Option<u32>,
    /// Random, and stored on the replica's disk.
    pub id: Option<String>,
    /// `None` for a state that this version does not know.
    pub state: Option<ReplicaState>,
    /// It is the called server.
    pub called: bool,
    /// It is the writer, which decides every change. Queries need no leader.
    pub leader: bool,
    /// For how long it has lacked keys that another replica has, or been unreachable.
    pub lag: Duration,
    /// By how much its clock is ahead of the called server's. `None` if it is unreachable, and for
    /// a single server.
    pub clock_skew_millis: Option<i64>,
    /// What is wrong with it.
    pub problem: Option<String>,
    /// Its release. This and the next three are `None` if it is unreachable or does not tell them.
    pub version: Option<String>,
    /// The memory that its filters take.
    pub memory_bytes: Option<u64>,
    /// The memory that is kept for them beyond that.
    pub memory_reserved_bytes: Option<u64>,
    /// The memory that they may take there.
    pub memory_limit_bytes: Option<u64>,
    /// The free space of its disk.
    pub disk_free_bytes: Option<u64>,
    /// What needs attention although it may still serve, such as a certificate near its expiry.
    pub warnings: Vec<String>,
}

/// What [`Client::recover`](crate::Client::recover) did, or would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// What is kept and what may be lost, for an operator to read.
    pub consequences: String,
}

impl ClusterStatus {
    /// `called` is the address that was dialled, which a single server does not know.
    pub(crate) fn from_wire(status: wire::GetStatusResponse, called: &str) -> Self {
        let replica = |replica: wire::ReplicaStatus| ReplicaStatus {
            address: non_empty(replica.address)
                .or_else(|| replica.called.then(|| called.to_owned())),
            shard: replica.shard,
            id: non_empty(replica.id),
            state: from_wire(ReplicaState::ALL, replica.state),
            called: replica.called,
            leader: replica.leader,
            lag: replica.lag.and_then(|lag| lag.try_into().ok()).unwrap_or_default(),
            clock_skew_millis: replica.clock_skew_millis,
            problem: non_empty(replica.problem),
            version: non_empty(replica.version),
            memory_bytes: replica.memory_bytes,
            memory_reserved_bytes: replica.memory_reserved_bytes,
            memory_limit_bytes: replica.memory_limit_bytes,
            disk_free_bytes: replica.disk_free_bytes,
            warnings: replica.warnings,
        };
        Self {
            cluster_id: non_empty(status.cluster_id),
            ready: status.ready,
            changing: status.changing,
            shard_count: status.shard_count,
            replicas: status.replicas.into_iter().map(replica).collect(),
            filter_count: status.filter_count,
            memory_bytes: status.memory_bytes,
            memory_reserved_bytes: status.memory_reserved_bytes,
            memory_limit_bytes: status.memory_limit_bytes,
        }
    }
}

fn non_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
