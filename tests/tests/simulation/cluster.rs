//! The machines and the network between them. Tasks say what should be, and
//! [`Cluster::supervise`] makes it so between two steps of the simulation.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;

use bloomsmith::server::ShardList;
use tokio_util::sync::CancellationToken;
use turmoil::Sim;

use crate::history::History;
use crate::machine::{Machine, Process};
use crate::seed::{Layout, Plant, millis, one_in};

/// What is wrong between two machines.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    Cut,
    /// Only what the first sends is lost.
    OneWay,
    /// Everything arrives, but only once this ends.
    Stall,
    /// Each message takes up to this many milliseconds.
    Slow(u64),
    /// The first cannot open connections to the second.
    Firewall,
    /// For the first, the name of the second leads to this machine.
    Misnamed(usize),
}

pub type Troubles = Vec<(usize, usize, Trouble)>;

pub struct Cluster {
    /// The last is for a twin.
    pub machines: Vec<Rc<Machine>>,
    pub shard_count: u16,
    /// It starts unsharded, so its lasting filters have one part.
    pub gains_a_shard: bool,
    pub plant: Option<Plant>,
    /// Memory and the number of filters are scarce.
    pub is_tight: bool,
    /// The most milliseconds that a message between sound replicas takes.
    latency: u64,
    /// Every replica is ready, or was when a disk was last lost, so one more may be.
    pub may_lose_disk: Cell<bool>,
    troubles: RefCell<Troubles>,
    are_troubles_new: Cell<bool>,
    history: RefCell<History>,
}

impl Cluster {
    pub fn new(sim: &mut Sim<'_>, size: usize, layout: Layout, plant: Option<Plant>) -> Self {
        let shard_count = layout.shard_count();
        let gains_a_shard = layout == Layout::SecondShardAdded;
        let shard_of = |index| (index * usize::from(shard_count) / size) as u16;
        let machine = |index| Rc::new(Machine::new(index, shard_of(index)));
        let machines: Vec<_> = (0..=size).map(machine).collect();
        for machine in machines.iter().cloned() {
            sim.host(machine.host.clone(), move || {
                let machine = Rc::clone(&machine);
                async move { machine.serve(plant.and_then(Plant::safeguard)).await }
            });
        }
        Self {
            machines,
            shard_count,
            gains_a_shard,
            plant,
            is_tight: plant.is_none() && !gains_a_shard && one_in(3),
            latency: if plant.is_none() && one_in(4) { 60 } else { 15 },
            may_lose_disk: Cell::default(),
            troubles: RefCell::default(),
            are_troubles_new: Cell::new(true),
            history: RefCell::default(),
        }
    }

    pub fn history(&self) -> RefMut<'_, History> {
        self.history.borrow_mut()
    }

    /// The machines that the operator wants running.
    pub fn wanted(&self) -> Vec<usize> {
        (0..self.twin().index).filter(|&it| self.machines[it].is_wanted.get()).collect()
    }

    pub fn is_sharded(&self) -> bool {
        self.shard_count > 1
    }

    /// The wanted machines of one shard. Without shards, all are of shard 0.
    pub fn group(&self, shard: u16) -> Vec<usize> {
        self.wanted().into_iter().filter(|&it| self.machines[it].shard == shard).collect()
    }

    pub fn group_of(&self, node: usize) -> Vec<usize> {
        self.group(self.machines[node].shard)
    }

    pub fn any_group(&self) -> Vec<usize> {
        self.group_of(self.any())
    }

    /// The value of `--shards` that has these addresses for each shard. None without shards.
    pub fn shard_list(&self, addresses_of: impl Fn(u16) -> BTreeSet<String>) -> Option<ShardList> {
        let group = |shard| Vec::from_iter(addresses_of(shard)).join(",");
        let groups: Vec<_> = (0..self.shard_count).map(group).collect();
        self.is_sharded().then(|| groups.join(";").parse().unwrap())
    }

    pub fn addresses(&self, members: &[usize]) -> BTreeSet<String> {
        members.iter().map(|&it| self.machines[it].address()).collect()
    }

    /// A machine that is never meant to be a member.
    pub fn twin(&self) -> &Machine {
        self.machines.last().unwrap()
    }

    pub fn any(&self) -> usize {
        fastrand::choice(self.wanted()).unwrap()
    }

    /// Replaces the network's troubles. Clients always reach every machine.
    pub fn set_troubles(&self, troubles: Troubles) {
        tracing::info!("the network's troubles are {troubles:?}");
        *self.troubles.borrow_mut() = troubles;
        self.are_troubles_new.set(true);
    }

    pub fn note_all_ready(&self) {
        self.may_lose_disk.set(true);
        for machine in self.machines.iter().filter(|it| it.is_doomed.take()) {
            machine.losses.set(machine.losses.get() + 1);
        }
    }

    pub fn remember_empty_disks(&self) {
        for machine in &self.machines {
            *machine.empty_files.borrow_mut() = machine.disk.borrow().files();
        }
    }

    /// Ends the processes whose disk has stopped or that have exited, and starts those that are due.
    pub fn supervise(&self, sim: &mut Sim<'_>) {
        for machine in &self.machines {
            let run = machine.disk.borrow().runs_ended();
            let mut process = machine.process.borrow_mut();
            if let Some(ended) = process.take_if(|it| it.run != run || it.exit.is_some()) {
                self.bury(sim, machine, &ended, run);
            } else if process.is_none()
                && machine.is_wanted.get()
                && machine.down_until.get() <= sim.elapsed()
            {
                tracing::info!("at {:?} {} starts", sim.elapsed(), machine.host);
                machine.disk.borrow().repair();
                self.history().starts.push(sim.elapsed());
                *process = Some(Process { run, stop: CancellationToken::new(), exit: None });
                drop(process);
                sim.bounce(&*machine.host);
            }
        }
        if self.are_troubles_new.take() {
            self.lay_out_network(sim);
        }
    }

    fn bury(&self, sim: &mut Sim<'_>, machine: &Machine, process: &Process, run: u64) {
        tracing::info!("at {:?} {} ends: {:?}", sim.elapsed(), machine.host, process.exit);
        if let Some(Err(error)) = &process.exit
            && process.run == run
            && !format!("{error:#}").contains("/sim/")
        {
            self.history().violations.push(format!("{} exited: {error:#}", machine.host));
        }
        // A machine that goes dark closes no connection.
        if process.exit.is_none() && fastrand::bool() {
            let others = self.machines.iter().filter(|other| other.host != machine.host);
            others.for_each(|other| sim.partition_oneway(&*machine.host, &*other.host));
            self.are_troubles_new.set(true);
        }
        sim.crash(&*machine.host);
        machine.disk.borrow().crash();
        machine.down_until.set(machine.down_until.get().max(sim.elapsed() + millis(50..300)));
    }

    fn lay_out_network(&self, sim: &Sim<'_>) {
        for (index, one) in self.machines.iter().enumerate() {
            one.detours.lock().unwrap().clear();
            for other in &self.machines[..index] {
                sim.release(&*one.host, &*other.host);
                sim.set_link_max_message_latency(
                    &*one.host,
                    &*other.host,
                    millis(self.latency / 3..self.latency),
                );
            }
        }
        for &(from, to, trouble) in &*self.troubles.borrow() {
            let one = &*self.machines[from].host;
            let other = &*self.machines[to].host;
            match trouble {
                Trouble::Cut => sim.partition(one, other),
                Trouble::OneWay => sim.partition_oneway(one, other),
                Trouble::Stall => sim.hold(one, other),
                Trouble::Slow(most) => {
                    sim.set_link_max_message_latency(one, other, millis(most / 2..most));
                }
                Trouble::Firewall => {
                    self.machines[from].detours.lock().unwrap().insert(other.into(), None);
                }
                Trouble::Misnamed(wrong) => {
                    let wrong = self.machines[wrong].host.clone();
                    self.machines[from].detours.lock().unwrap().insert(other.into(), Some(wrong));
                }
            }
        }
    }
}
