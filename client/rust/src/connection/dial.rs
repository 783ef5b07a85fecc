//! Finding a replica: a healthy one if there is any, or else any that answers.
//!
//! A client stays with the cluster that it first found, since any other server would answer
//! "absent" for that cluster's keys. It moves only if most of its addresses have gone to one other.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::net::lookup_host;
use tokio::time::{Instant, sleep_until};
use tonic::codegen::http::uri::Authority;

use super::access::Access;
use super::address::{Addresses, Candidate};
use super::probe::Probed;
use crate::retry::RetryPolicy;
use crate::{Consistency, Error, ErrorKind, Result};

/// A candidate's head start on the next. Without one, all clients would pick the nearest replica.
const CANDIDATE_HEAD_START: Duration = Duration::from_millis(100);
/// How long silent candidates are waited for, before an unhealthy one is taken or all are tried
/// again: behind a load balancer a second connection may reach another replica. It then doubles.
const FIRST_ROUND_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Dialer {
    pub addresses: Addresses,
    pub access: Arc<Access>,
    pub policy: RetryPolicy,
    pub consistency: Consistency,
}

impl Dialer {
    /// Resolves the addresses, and tries their records in random order, with `avoid` last.
    pub async fn dial(&self, avoid: Option<SocketAddr>) -> Result<Probed> {
        let mut search = Search { avoid, ..Search::default() };
        tokio::select! {
            biased;
            () = search.run(self) => {}
            () = self.policy.expiry() => {}
        }
        let found = search.choose()?;
        if found.is_healthy || found.cluster.is_some() {
            self.access.cluster().clone_from(&found.cluster);
        }
        Ok(found)
    }

    fn is_of_other_cluster(&self, probed: &Probed) -> bool {
        let is_joining = probed.cluster.is_none() && !probed.is_healthy;
        let known = self.access.cluster();
        known.is_some() && *known != probed.cluster && !is_joining
    }

    fn timeout_error(&self, of: &str) -> Error {
        Error::timeout(of, self.policy.timeout)
    }
}

type Pending<K, V> = FuturesUnordered<BoxFuture<'static, (K, V)>>;

/// One dial in progress.
#[derive(Default)]
struct Search {
    avoid: Option<SocketAddr>,
    lookups: Pending<Authority, io::Result<Vec<SocketAddr>>>,
    /// The last is tried next.
    untried: Vec<Candidate>,
    probes: Pending<String, Result<Probed>>,
    /// The healthy replica, or until there is one the first unhealthy one.
    best: Option<Probed>,
    /// Servers that are not of the client's cluster, by theirs and then by candidate. So one that
    /// answers the probes of several rounds counts once.
    other_clusters: BTreeMap<Option<String>, BTreeMap<String, Probed>>,
    /// What is wrong so far with each address or candidate.
    causes: BTreeMap<String, Error>,
}

impl Search {
    async fn run(&mut self, dialer: &Dialer) {
        self.look_up(dialer);
        let mut round = FIRST_ROUND_TIMEOUT;
        let mut last_start = Instant::now();
        while !(self.lookups.is_empty() && self.untried.is_empty() && self.probes.is_empty()) {
            let wait = if self.untried.is_empty() { round } else { CANDIDATE_HEAD_START };
            let starts_next = tokio::select! {
                biased;
                Some((address, records)) = self.lookups.next() => {
                    self.on_records(dialer, &address, records);
                    self.lookups.is_empty()
                }
                Some((name, probed)) = self.probes.next() => {
                    if self.on_probed(dialer, name, probed).is_break() {
                        return;
                    }
                    true
                }
                () = sleep_until(last_start + wait) => {
                    // With none left to try, it is the round that has ended, not a head start.
                    if self.untried.is_empty() {
                        if self.best.is_some() || !self.other_clusters.is_empty() {
                            return;
                        }
                        if dialer.policy.has_retries(0) {
                            self.look_up(dialer);
                        }
                        round *= 2;
                        last_start = Instant::now();
                    }
                    true
                }
            };
            if starts_next && let Some(candidate) = self.untried.pop() {
                self.probe(dialer, candidate);
                last_start = Instant::now();
            }
        }
    }

    /// The server to use, once the search is over.
    fn choose(self) -> Result<Probed> {
        // Every candidate has a cause, so this is more than half of them.
        let is_majority = |servers: &BTreeMap<_, _>| 2 * servers.len() > self.causes.len();
        let moved_cluster = self.other_clusters.into_values().find(is_majority).unwrap_or_default();
        let healthiest = moved_cluster.into_values().max_by_key(|server| server.is_healthy);
        healthiest.or(self.best).ok_or_else(|| Error::all_of(self.causes.into_values()))
    }

    /// A healthy replica of the client's cluster ends the search.
    fn on_probed(
        &mut self,
        dialer: &Dialer,
        name: String,
        probed: Result<Probed>,
    ) -> ControlFlow<()> {
        match probed {
            Ok(probed) if dialer.is_of_other_cluster(&probed) => {
                self.on_other_cluster(name, probed)
            }
            Ok(probed) if probed.is_healthy => {
                self.best = Some(probed);
                return ControlFlow::Break(());
            }
            Ok(probed) => {
                self.best.get_or_insert(probed);
            }
            Err(error) => {
                self.causes.insert(name, error);
            }
        }
        ControlFlow::Continue(())
    }

    fn look_up(&mut self, dialer: &Dialer) {
        for address in dialer.addresses.all().iter().cloned() {
            self.causes.insert(address.to_string(), dialer.timeout_error(address.as_str()));
            self.lookups.push(Box::pin(async move {
                let records = lookup_host(address.to_string()).await.map(Iterator::collect);
                (address, records)
            }));
        }
    }

    fn on_records(
        &mut self,
        dialer: &Dialer,
        address: &Authority,
        records: io::Result<Vec<SocketAddr>>,
    ) {
        match records {
            Ok(records) => {
                self.causes.remove(address.as_str());
                for candidate in Candidate::all(&dialer.addresses, address, &records) {
                    let name = candidate.to_string();
                    let untried = dialer.timeout_error(&name);
                    self.causes.entry(name).or_insert(untried);
                    self.untried.push(candidate);
                }
                fastrand::shuffle(&mut self.untried);
                self.untried.sort_by_key(|candidate| Some(candidate.socket) != self.avoid);
            }
            Err(error) => {
                let message = format!("cannot resolve {address}: {error}");
                self.causes
                    .insert(address.to_string(), Error::new(ErrorKind::Unavailable, message));
            }
        }
    }

    fn on_other_cluster(&mut self, name: String, probed: Probed) {
        let message = format!("{name} is not of the cluster that this client has been using");
        self.causes.insert(name.clone(), Error::new(ErrorKind::Unavailable, message));
        self.other_clusters.entry(probed.cluster.clone()).or_default().insert(name, probed);
    }

    fn probe(&mut self, dialer: &Dialer, candidate: Candidate) {
        let name = candidate.to_string();
        let Dialer { access, policy, consistency, .. } = dialer.clone();
        self.probes.push(Box::pin(async move {
            let probed = Probed::open(candidate, &access, policy, consistency).await;
            (name, probed)
        }));
    }
}
