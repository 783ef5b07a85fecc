//! Seeded calls of every kind, made on a store and noted in a model.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bloomsmith::catalog::{Command, Name, Record, Uid};
use bloomsmith::error::{Error, Result};
use bloomsmith::store::{FilterEntry, LocalSource, MergeOptions, Store};
use bloomsmith_filter::{Filter, Format, MergeRules, Spec};

use crate::durability::machine::{
    FORCE, Machine, STACK, Shortcuts, WINDOW, file_of, hashes, keys, kinds, name, outcome, seeded,
    upload,
};
use crate::durability::model::{Bits, Held, Model, State};

const STEPS: usize = 30;

pub struct Workload {
    pub machine: Machine,
    pub model: Model,
    pub rng: fastrand::Rng,
}

impl Workload {
    /// The calls follow from `seed`, and what the disk loses from `luck` too.
    pub fn new(seed: u64, luck: u64) -> Self {
        let machine = Machine::new(seed << 32 | luck);
        Self {
            model: Model::new(machine.resources()),
            machine,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// The write operations of a start, a run and a stop that meet no fault.
    pub fn write_points(seed: u64) -> Range<u64> {
        let mut workload = Self::new(seed, 0);
        let store = workload.machine.open();
        workload.run(&store).and_then(|()| store.close()).unwrap();
        0..workload.machine.disk.operations()
    }

    /// Opens the store and checks it.
    pub fn start(&mut self) -> Result<Store, String> {
        let store = self.machine.try_open().map_err(|error| error.to_string())?;
        self.model.check_start(&store).map(|()| store)
    }

    /// Stops at the first failure.
    pub fn run(&mut self, store: &Store) -> Result<()> {
        (0..STEPS).try_for_each(|_| self.step(store))
    }

    /// One call. Only the disk may fail it.
    pub fn step(&mut self, store: &Store) -> Result<()> {
        let filters = store.filters.list("", "", usize::MAX);
        let result = match self.rng.choice(&filters).filter(|_| filters.len() >= 3) {
            None if self.rng.u8(..3) == 0 => self.import(store),
            None => self.create(store),
            Some((name, entry)) => match self.rng.u8(..23) {
                0..=7 => self.add(store),
                8..=10 | 18 | 19 => self.merge(store, name, entry),
                11 | 12 => store.checkpoints.run(),
                13 => self.create(store),
                14 => self.import(store),
                15 => self.clear(store, name),
                16 => self.rename(store, name),
                17 => self.delete(store, name),
                20 => self.take_base(store, name, entry),
                _ => {
                    self.machine.pass(WINDOW * self.rng.u32(1..=8) / 8);
                    Ok(())
                }
            },
        };
        assert!(matches!(result, Ok(()) | Err(Error::Storage(_))), "{result:?}");
        result
    }

    /// A few batches that share one write, at times with a checkpoint before it.
    pub fn add(&mut self, store: &Store) -> Result<()> {
        let filters = store.filters.list("", "", usize::MAX);
        let mut batches = Vec::new();
        let mut ticket = None;
        for _ in 0..self.rng.usize(1..=3) {
            let (Some((name, entry)), numbers) = (self.rng.choice(&filters), self.keys()) else {
                break;
            };
            let hashes = hashes(entry.filter.spec(), numbers.clone());
            let added;
            (added, ticket) =
                store.bits.add(entry, &hashes, None).map(|(added, it)| (added, Some(it)))?;
            assert!(!entry.filter.contains_all(keys(numbers.clone())).unwrap().contains(&false));
            batches.push((name, Rc::new(Bits::Keys(numbers, added.placement))));
        }
        let Some(ticket) = ticket else { return Ok(()) };
        let checkpoint = if self.rng.u8(..8) == 0 { store.checkpoints.run() } else { Ok(()) };
        let flush = store.bits.flush();
        let change = |state: &mut State| batches.iter().for_each(|(name, it)| set(state, name, it));
        let result = outcome(&ticket);
        self.note(store, result, change).and(checkpoint).and(flush)
    }

    fn merge(&mut self, store: &Store, name: &Name, target: &Arc<FilterEntry>) -> Result<()> {
        let spec = *target.filter.spec();
        let options = if self.rng.bool() { STACK } else { FORCE };
        let suits = |source: &Spec| match options.stack {
            true => spec.window.is_none() || source.window.is_some(),
            false => *source == spec,
        };
        let mut filters = store.filters.list("", "", usize::MAX);
        filters.retain(|(_, entry)| suits(entry.filter.spec()));
        store.bits.finish_merges(target)?;
        // The target itself is among them, and sets no new bit.
        let (file, source) = match self.rng.choice(filters).filter(|_| self.rng.u8(..3) == 0) {
            Some((_, local)) => {
                let file = planned(target, &local.filter, Some(local.uid), options);
                (file, LocalSource::Filter(local))
            }
            None => {
                let [plain, growing, windowed, _] = kinds().map(seeded);
                let mut specs = [&kinds()[..], &[plain, growing, windowed, spec]].concat();
                specs.retain(suits);
                let keys = self.keys();
                let filter = self.machine.filter(self.rng.choice(specs).unwrap(), keys);
                let file = planned(target, &filter, None, options);
                (file, LocalSource::File(upload(store, &filter)?))
            }
        };
        let bits = Rc::new(Bits::File(file));
        let result = store.merge(target, source, options);
        self.note(store, result, |state| set(state, name, &bits))
    }

    fn take_base(&mut self, store: &Store, name: &Name, target: &FilterEntry) -> Result<()> {
        let spec = Spec { window: target.filter.spec().window, ..Spec::capacity(2000, 0.01) };
        let keys = self.keys();
        let copy = store.take_base(target, &self.machine.filter(seeded(spec), keys))?;
        let bits = Rc::new(Bits::File(file_of(&copy)));
        self.note(store, store.bits.flush(), |state| set(state, name, &bits))
    }

    fn create(&mut self, store: &Store) -> Result<()> {
        let uid = self.machine.new_id();
        let spec = self.rng.choice(kinds()).unwrap();
        let name = name(&uid.to_string());
        let record = Record::new(uid, spec);
        let result = store.execute(Command::Create { name, record, or_keep: false });
        let held = Held { uid: Some(uid), spec, bits: Vec::new() };
        self.note(store, result, |state| drop(state.insert(uid.to_string(), held.clone())))
    }

    fn import(&mut self, store: &Store) -> Result<()> {
        let keys = self.keys();
        let filter = match kinds().get(self.rng.usize(..=kinds().len())) {
            Some(spec) => self.machine.filter(*spec, keys),
            None => self.machine.filter_from_redis(),
        };
        let spec = *filter.spec();
        let new_name = self.machine.new_id().to_string();
        let result = store.import(name(&new_name), upload(store, &filter)?);
        let bits = vec![Rc::new(Bits::File(file_of(&filter)))];
        let held = Held { uid: result.as_ref().ok().map(|entry| entry.uid), spec, bits };
        self.note(store, result, |state| drop(state.insert(new_name.clone(), held.clone())))
    }

    fn clear(&mut self, store: &Store, name: &Name) -> Result<()> {
        let new_uid = self.machine.new_id();
        let result = store.execute(Command::Clear { name: name.clone(), expected: None, new_uid });
        self.note(store, result, |state| {
            if let Some(held) = state.get_mut(name.as_str()) {
                (held.uid, held.bits) = (Some(new_uid), Vec::new());
            }
        })
    }

    fn rename(&mut self, store: &Store, old: &Name) -> Result<()> {
        let new = self.rng.choice(["a", "b"]).unwrap();
        let command = Command::Rename {
            name: old.clone(),
            expected: None,
            new_name: name(new),
            replace: true,
        };
        self.note(store, store.execute(command), |state| {
            let held = state.remove(old.as_str());
            state.extend(held.map(|held| (new.into(), held)));
        })
    }

    fn delete(&mut self, store: &Store, name: &Name) -> Result<()> {
        let result = store.execute(Command::Delete { name: name.clone(), expected: None });
        self.note(store, result, |state| drop(state.remove(name.as_str())))
    }

    /// Keys recur, and a batch takes from part of a sector to over a block.
    fn keys(&mut self) -> Range<u32> {
        let start = self.rng.u32(..600);
        let most = self.rng.choice([5, 60, 300]).unwrap();
        start..start + self.rng.u32(1..=most)
    }

    fn note<T>(
        &mut self,
        store: &Store,
        result: Result<T>,
        change: impl Fn(&mut State),
    ) -> Result<()> {
        match result {
            Ok(_) => self.model.acknowledged(store, change),
            Err(_) => self.model.failed(change),
        }
        result.map(drop)
    }
}

/// The file that a merge comes to, with its chains named as the target's.
fn planned(
    target: &FilterEntry,
    source: &Filter,
    uid: Option<Uid>,
    options: MergeOptions,
) -> Vec<u8> {
    let rules = MergeRules {
        stack: options.stack,
        source_uid: uid.map(|uid| uid.as_u128()),
        target_uid: Some(target.uid.as_u128()),
    };
    // A plan leaves out what the target has in memory, and that must be on disk too.
    if !target.filter.needs_plan(source.export(Format::Native).unwrap().header(), rules) {
        return file_of(source);
    }
    let mut file = Vec::new();
    target.filter.plan_merge(source, rules).unwrap().write_to(&mut file).unwrap();
    file
}

fn set(state: &mut State, name: &Name, bits: &Rc<Bits>) {
    if let Some(held) = state.get_mut(name.as_str()) {
        held.bits.push(Rc::clone(bits));
    }
}
