//! What this replica says of itself, and knows of the others.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::links::Hello;
use super::view::{ReplicaId, View};
use super::{Lead, Replica};
use crate::error::{Error, Result};

/// Which calls a server can take.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Health {
    pub(crate) local: bool,
    pub(crate) majority: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Ready,
    Degraded,
    Joining,
    Leaving,
    Outside,
    Unreachable,
}

/// One replica, as this one sees it.
pub(crate) struct Report {
    pub(crate) address: String,
    pub(crate) id: Option<ReplicaId>,
    pub(crate) state: State,
    pub(crate) is_me: bool,
    pub(crate) is_leader: bool,
    pub(crate) lag: Duration,
    pub(crate) problem: Option<String>,
}

impl Replica {
    pub(crate) fn cluster(&self) -> Option<Uuid> {
        self.store.identity().and_then(|identity| identity.cluster)
    }

    pub(crate) fn is_changing(&self) -> bool {
        self.view().is_some_and(|view| view.next.is_some() || !view.leaving.is_empty())
    }

    /// A replica that was removed while it was away hears of it only from the others.
    pub(crate) fn check_member(&self) -> Result<()> {
        let epoch = self.view_as_member()?.epoch;
        match self.links.contacts().iter().any(|it| it.is_fellow && it.excludes(self.id, epoch)) {
            true => Err(Error::NotReady(" any more")),
            false => Ok(()),
        }
    }

    pub(crate) fn reaches_majority(&self) -> bool {
        let in_touch = |id| id == self.id || self.links.contact(id).is_some_and(|it| it.is_fellow);
        self.view().is_some_and(|view| view.is_quorum(in_touch))
    }

    pub(crate) fn check_majority_in_reach(&self) -> Result<()> {
        match self.reaches_majority() {
            true => Ok(()),
            false => Err(Error::NoMajority("too few are in touch with this replica".into())),
        }
    }

    pub(crate) fn health(&self) -> Health {
        let local = self.check_member().is_ok();
        let majority = local
            && self.reaches_majority()
            && self.store.check_writable().is_ok()
            && self.check_writer_in_reach().is_ok();
        self.was_ready.fetch_or(majority, Relaxed);
        Health { local, majority }
    }

    pub(super) fn hello(&self) -> Hello {
        let is_ready = self.health().majority;
        let super::Applied { view, term, .. } = self.applied.borrow().clone();
        let view = view.as_deref();
        let epoch = view.map_or(0, |view| view.epoch);
        let (mut copied_to, mut behind) = (Vec::new(), BTreeMap::new());
        for contact in self.links.contacts() {
            let Some(view) = view.filter(|view| view.includes(contact.id)) else { continue };
            let debt = contact.debt.lock();
            copied_to.extend((debt.copied == (view.epoch, term)).then_some(contact.id));
            behind.extend(debt.since.map(|since| (contact.id, since.elapsed().as_secs() + 1)));
        }
        let dropped = self.store.all_dropped().first().and_then(|it| self.store.why_dropped(it.0));
        let dropped = dropped.map(|why| format!("it dropped keys: {why}"));
        let disk = self.store.check_writable().err().map(|error| error.to_string());
        let lacks_writer = self.reaches_majority() && self.check_writer_in_reach().is_err();
        let no_writer = lacks_writer.then(|| "it reaches a majority, but no writer".into());
        let list: Vec<&str> = self.listed.iter().map(String::as_str).collect();
        Hello {
            id: self.id,
            boot: self.boot,
            cluster: self.cluster(),
            address: self.links.own_address(),
            list: xxh3_64(list.join(",").as_bytes()),
            is_founder: view.is_none() && self.store.identity().is_some_and(|it| it.is_founder),
            is_rebuilding: self.is_rebuilding && view.is_none(),
            is_ready,
            is_fit_to_write: self.is_fit_to_write() && self.reaches_majority(),
            capacity: self.own_capacity,
            term,
            fresh_in: (!self.was_ready.load(Relaxed)).then(|| self.newest_epoch().max(epoch)),
            epoch,
            everyone: view.iter().flat_map(|view| view.everyone()).map(|(id, _)| id).collect(),
            copied_to,
            behind,
            problem: disk.or(dropped).or(no_writer),
        }
    }

    /// Of the other replicas of its cluster that are in touch.
    fn newest_epoch(&self) -> u64 {
        let contacts = self.links.contacts();
        contacts.iter().filter(|it| it.is_fellow).map(|it| it.hello().epoch).max().unwrap_or(0)
    }

    /// Every replica that is a member, is listed or is in touch, by address.
    pub(crate) fn reports(&self) -> Vec<Report> {
        let (view, me) = (self.view(), self.hello());
        let leader = self.writer().map(|lead| match lead {
            Lead::Here(term) | Lead::At(term, _) => term.writer,
        });
        let contacts = self.links.contacts();
        let mut heard: Vec<_> =
            contacts.iter().map(|it| (it.address.clone(), it.hello())).collect();
        heard.push((me.address.clone().unwrap_or_default(), me.clone()));

        let lag =
            |id| heard.iter().filter_map(|(_, it)| it.behind.get(&id)).max().copied().unwrap_or(0);
        let mut reports: Vec<_> = (heard.iter())
            .map(|(address, hello)| Report {
                address: address.clone(),
                id: Some(hello.id),
                state: state(view.as_deref(), &me, hello),
                is_me: hello.id == self.id,
                is_leader: Some(hello.id) == leader,
                lag: Duration::from_secs(lag(hello.id)),
                problem: match hello.cluster.zip(me.cluster) {
                    Some((theirs, ours)) if theirs != ours => {
                        Some("it is of another cluster".into())
                    }
                    _ if hello.epoch == 0 && hello.id == self.id => {
                        Some(self.waiting_for.lock().clone())
                    }
                    _ => hello.problem.clone(),
                },
            })
            .collect();

        let members = view.iter().flat_map(|view| view.everyone()).map(|(id, it)| (Some(id), it));
        for (id, address) in
            members.chain(self.listed.iter().map(|address| (None, address.as_str())))
        {
            if !reports
                .iter()
                .any(|it| if id.is_some() { it.id == id } else { it.address == address })
            {
                let (problem, since) = self.links.silence(address).unzip();
                reports.push(Report {
                    address: address.into(),
                    id,
                    state: State::Unreachable,
                    is_me: false,
                    is_leader: false,
                    lag: since.map(|since| since.elapsed()).unwrap_or_default(),
                    problem: problem.or_else(|| Some("another disk answers at its address".into())),
                });
            }
        }
        reports.sort_by(|a, b| (&a.address, a.id).cmp(&(&b.address, b.id)));
        reports
    }
}

fn state(view: Option<&View>, me: &Hello, hello: &Hello) -> State {
    let stays = |view: &View| view.next.as_ref().is_none_or(|next| next.contains_key(&hello.id));
    match view {
        _ if hello.cluster.zip(me.cluster).is_some_and(|(theirs, ours)| theirs != ours) => {
            State::Outside
        }
        Some(view) if view.members.contains_key(&hello.id) => {
            if view.leaving.contains(&hello.id) || !stays(view) {
                State::Leaving
            } else if hello.is_ready {
                State::Ready
            } else {
                State::Degraded
            }
        }
        Some(view) if view.keeps_out(hello) => State::Outside,
        _ if hello.is_ready => State::Ready,
        _ => State::Joining,
    }
}
