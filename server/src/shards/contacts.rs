//! Every shard as this server sees it: whether the list is right, and whom to call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use uuid::Uuid;

use super::batch_link::BatchLink;
use super::contact::{Connections, Contact, Heard};
use super::discovery::Position;
use super::wire::{Introduction, Piece, Pieces, ServerState};
use crate::catalog::{Catalog, Seat};
use crate::error::{Error, Result};
use crate::replication::{Dialer, ReplicaReport, ReplicaState};
use crate::store::Store;

pub(crate) struct Shards {
    pub(crate) position: Position,
    store: Arc<Store>,
    /// For each shard, its replicas.
    groups: Vec<Vec<Contact>>,
    /// Of this server, in its own group.
    place_in_group: usize,
}

/// Which replica of a shard suits a call best.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Its writer, which saves a hop.
    Change,
    /// Another for each replica of this shard, which spreads the load.
    Read,
}

impl Shards {
    pub(crate) fn new(position: Position, store: Arc<Store>, dialer: &Arc<Dialer>) -> Self {
        let list = &position.list;
        let contacts = |shard| {
            let addresses = list.group(shard).into_iter();
            addresses.map(|address| Contact::new(shard, address, Arc::clone(dialer))).collect()
        };
        let own_group = list.group(position.shard);
        Self {
            groups: (0..list.count()).map(contacts).collect(),
            place_in_group: own_group.iter().take_while(|it| **it != position.address).count(),
            position,
            store,
        }
    }

    /// Keeps in touch with every server, until it is dropped.
    pub(crate) async fn watch(self: Arc<Self>) {
        join_all(self.groups.iter().flatten().map(|it| it.watch(&self.position))).await;
    }

    pub(crate) fn own_shard(&self) -> u16 {
        self.position.shard
    }

    pub(crate) fn count(&self) -> u16 {
        self.position.list.count()
    }

    /// How many parts a new filter gets. While servers are being given a longer list, it is no more
    /// than each of them can reach.
    pub(crate) fn part_count_for_new_filters(&self) -> u16 {
        let listed_there = |contact: &Contact| match contact.heard() {
            Heard::Answer(introduction, _) => Some(introduction.shard_count),
            Heard::Unsharded { .. } => Some(1),
            Heard::Nothing { .. } => None,
        };
        self.groups.iter().flatten().filter_map(listed_there).fold(self.count(), u16::min)
    }

    // Whether the list is right.

    /// As the catalog has it.
    pub(crate) fn stored_seat(&self) -> Option<Seat> {
        self.store.manifest.catalog(|catalog| catalog.sharding().seat())
    }

    /// Fails unless this server is the shard that its list takes it for.
    pub(crate) fn seat(&self) -> Result<Seat> {
        let Some(seat) = self.stored_seat() else {
            let why = self.cluster_to_join().err();
            return Err(Error::Outside(why.unwrap_or("its shard is taking its place".into())));
        };
        self.position.check_seat(seat)?;
        self.store.filters.check_knows_all_shards()?;
        self.check_is_not_replaced(seat)?;
        Ok(seat)
    }

    /// Replicas find out a copied disk among themselves. A shard of one server has only the others.
    fn check_is_not_replaced(&self, seat: Seat) -> Result<()> {
        if self.group(seat.shard).len() > 1 {
            return Ok(());
        }
        let others = (0..self.count()).filter(|&shard| shard != seat.shard);
        let fellows = others.flat_map(|shard| self.introductions_of(shard)).filter(|it| {
            let their_seat = it.state.as_ref().and_then(|state| state.seat);
            their_seat.is_some_and(|it| it.cluster == seat.cluster) && it.shard_count > seat.shard
        });
        let mut places = fellows.map(|it| it.shard_of_caller).peekable();
        if places.peek().is_none() || places.any(|place| place == Some(seat.shard)) {
            return Ok(());
        }
        Err(Error::Outside(format!(
            "the other shards' --shards have another server as shard {}",
            seat.shard
        )))
    }

    /// For a shard with no seat, the cluster whose seat it may take, or None if it is to found one.
    /// An error says what it waits for.
    pub(crate) fn cluster_to_join(&self) -> Result<Option<Uuid>, String> {
        let is_empty = self.store.manifest.catalog(Catalog::is_empty);
        match self.own_shard() {
            0 => self.check_may_found(is_empty).map(|()| None),
            _ if !is_empty => {
                Err("it has filters of its own, so its group must be the first of --shards".into())
            }
            own => {
                let agreed = |(introduction, state): (Arc<Introduction>, ServerState)| {
                    let seat = state.seat.filter(|seat| seat.shard == 0)?;
                    (introduction.shard_of_caller == Some(own)).then_some(seat.cluster)
                };
                let waiting = format!("it waits for the first shard to list it in shard {own} too");
                self.states_of(0).find_map(agreed).map(Some).ok_or(waiting)
            }
        }
    }

    /// An empty first shard would say of other shards' filters that they do not exist.
    fn check_may_found(&self, is_empty: bool) -> Result<(), String> {
        for shard in 1..self.count() {
            let states: Vec<_> = self.states_of(shard).map(|(_, state)| state).collect();
            if states.iter().any(|state| !state.is_empty) {
                return Err(format!(
                    "shard {shard} has data that the first shard knows nothing of, so --shards is \
                     in the wrong order, or the first shard has lost its disks"
                ));
            }
            if self.introductions_of(shard).any(|it| it.shard_of_caller != Some(0)) {
                return Err(format!("it waits for shard {shard} to list it in shard 0 too"));
            }
            if is_empty && !states.iter().any(|state| state.health.majority) {
                return Err(format!("it waits for shard {shard} to start"));
            }
        }
        Ok(())
    }

    fn introductions_of(&self, shard: u16) -> impl Iterator<Item = Arc<Introduction>> {
        self.group(shard).iter().filter_map(|contact| match contact.heard() {
            Heard::Answer(introduction, _) => Some(introduction),
            Heard::Nothing { .. } | Heard::Unsharded { .. } => None,
        })
    }

    fn states_of(&self, shard: u16) -> impl Iterator<Item = (Arc<Introduction>, ServerState)> {
        self.introductions_of(shard).filter_map(|it| it.state.clone().map(|state| (it, state)))
    }

    // Calling.

    /// `own` is this server's [seat](Self::seat), which takes a look at every shard to check.
    pub(crate) fn batch_link(
        &self,
        own: Seat,
        shard: u16,
        purpose: Purpose,
    ) -> Result<Arc<BatchLink>> {
        let seat = Seat { shard, ..own };
        self.pick(seat, purpose)?.batches(seat)
    }

    pub(crate) fn run(
        &self,
        shard: u16,
        purpose: Purpose,
        pieces: BoxStream<'static, Piece>,
    ) -> Result<Pieces> {
        let seat = Seat { shard, ..self.seat()? };
        self.pick(seat, purpose)?.run(seat, pieces)
    }

    /// Fails if some replicas of `shard` answer, but too few for a majority. One that says it has
    /// a majority is believed, since the list may have replicas that are no members.
    pub(crate) fn check_may_have_majority(&self, shard: u16) -> Result<()> {
        let mut serving = 0;
        for introduction in self.introductions_of(shard) {
            match &introduction.state {
                Some(state) if state.health.majority => return Ok(()),
                Some(state) if state.health.local => serving += 1,
                _ => {}
            }
        }
        let listed = self.group(shard).len();
        if serving == 0 || serving > listed / 2 {
            return Ok(());
        }
        let cause =
            format!("only {serving} of its {listed} replicas can serve, which is no majority");
        Err(Error::ShardDown { shard, cause })
    }

    /// A replica with no majority will do: it may be about to have one, or be asked for `local`.
    fn pick(&self, seat: Seat, purpose: Purpose) -> Result<Arc<Connections>> {
        let group = self.group(seat.shard);
        let rank = |(place, contact): (usize, &Contact)| {
            let Heard::Answer(introduction, connections) = contact.heard() else { return None };
            let state = introduction.state.as_ref()?;
            let is_writer = state.report.as_ref().is_some_and(|report| report.is_leader);
            let is_counterpart = place == self.place_in_group % group.len();
            let rank =
                (state.health.majority, purpose == Purpose::Change && is_writer, is_counterpart);
            (state.seat == Some(seat) && state.health.local).then_some((rank, connections))
        };
        let best = group.iter().enumerate().filter_map(rank).max_by_key(|(rank, _)| *rank);
        best.map(|(_, connections)| connections).ok_or_else(|| self.shard_down(seat))
    }

    fn shard_down(&self, seat: Seat) -> Error {
        let Some(contact) = self.group(seat.shard).first() else {
            return Error::Outside(format!(
                "the filter has a part on shard {}, which is not in this server's --shards",
                seat.shard
            ));
        };
        let problem = self.report_of(contact).problem;
        let cause =
            format!("at {}: {}", contact.address, problem.as_deref().unwrap_or("it is not ready"));
        Error::ShardDown { shard: seat.shard, cause }
    }

    fn group(&self, shard: u16) -> &[Contact] {
        self.groups.get(usize::from(shard)).map_or(&[], Vec::as_slice)
    }

    // Reporting.

    /// Whether a replica of that shard can take calls that need its majority.
    pub(crate) fn is_up(&self, shard: u16) -> bool {
        // A replica that is still joining its own shard does not know its cluster.
        let cluster = self.stored_seat().map(|own| own.cluster);
        let is_right =
            |seat: Seat| seat.shard == shard && cluster.is_none_or(|it| it == seat.cluster);
        self.states_of(shard).any(|(_, it)| it.health.majority && it.seat.is_some_and(is_right))
    }

    /// How many filters that shard has parts of. None unless it is up.
    pub(crate) fn filter_count_of(&self, shard: u16) -> Option<usize> {
        let counts = self.states_of(shard).map(|(_, state)| state.filter_count);
        counts.max().filter(|_| self.is_up(shard))
    }

    /// What each replica of that shard says of itself.
    pub(crate) fn reports_of(&self, shard: u16) -> Vec<ReplicaReport> {
        self.group(shard).iter().map(|contact| self.report_of(contact)).collect()
    }

    fn report_of(&self, contact: &Contact) -> ReplicaReport {
        let cluster = self.stored_seat().map(|seat| seat.cluster);
        let absent = |state, lag, problem: &str| {
            ReplicaReport::of_absent(&contact.address, state, lag, problem.into())
        };
        let introduction = match contact.heard() {
            Heard::Answer(introduction, _) => introduction,
            Heard::Nothing { since, cause } => {
                return absent(ReplicaState::Unreachable, since.elapsed(), &cause);
            }
            Heard::Unsharded { since } => {
                return absent(
                    ReplicaState::Outside,
                    since.elapsed(),
                    "it was started without --shards",
                );
            }
        };
        let Some(ServerState { seat, report: Some(report), .. }) = introduction.state.clone()
        else {
            return absent(ReplicaState::Joining, Duration::ZERO, "it is starting");
        };
        let report = ReplicaReport { address: contact.address.clone(), is_me: false, ..report };
        let problem = match seat {
            Some(seat) if cluster.is_some_and(|own| own != seat.cluster) => {
                "it is of another cluster".into()
            }
            Some(seat) if seat.shard != contact.shard => {
                format!(
                    "it is of shard {}, but --shards has it in shard {}",
                    seat.shard, contact.shard
                )
            }
            _ if report.state == ReplicaState::Ready && introduction.shard_count < self.count() => {
                let count = introduction.shard_count;
                let problem =
                    format!("its --shards is shorter, so new filters get a part count of {count}");
                return ReplicaReport {
                    state: ReplicaState::Degraded,
                    problem: Some(problem),
                    ..report
                };
            }
            _ => return report,
        };
        ReplicaReport { state: ReplicaState::Outside, problem: Some(problem), ..report }
    }
}
