//! A simulated disk, clock and source of ids, and short ways to use a store on them.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use bloomsmith::catalog::{Change, Command, Moment, Name, Record, Uid};
use bloomsmith::error::Result;
use bloomsmith::platform::{Platform, SteadyClock, Workers};
use bloomsmith::store::{
    FilterEntry, LocalSource, MergeOptions, OpenError, Persistence, Spool, Store,
};
use bloomsmith_filter::{
    Budget, FileReader, Filter, Format, Funnel, KeyHash, KeyType, MergeRules, Origin, Part,
    Resources, Scheme, Spec, WhenTooFull,
};
use bloomsmith_tests::{REDIS_DUMP, SimDisk};

pub const WINDOW: Duration = Duration::from_secs(1000);
pub const FORCE: MergeOptions = MergeOptions {
    force: true,
    dry_run: false,
    stack: false,
    follows: false,
    part: Part::WHOLE,
    target_uid: None,
    source_uid: None,
};
pub const STACK: MergeOptions = MergeOptions { stack: true, ..FORCE };

pub type Files = BTreeMap<String, Vec<u8>>;

/// A plain filter, one that soon grows, one with a window, and Guava's.
pub fn kinds() -> [Spec; 4] {
    [
        Spec::raw(8192, 4),
        Spec::capacity(50, 0.01),
        Spec::capacity(500, 0.01).window(WINDOW),
        Spec::capacity(1000, 0.01).guava(Funnel::Utf8),
    ]
}

/// `spec` with a hash that none of [`kinds`] has, so that it can join them only as a base.
pub fn seeded(spec: Spec) -> Spec {
    Spec { scheme: Scheme::Native { key_type: KeyType::Bytes, seed: u64::MAX }, ..spec }
}

#[derive(Clone)]
pub struct Machine {
    pub disk: SimDisk,
    seconds: Arc<AtomicU64>,
    ids: Arc<AtomicU64>,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let seconds = Arc::new(AtomicU64::new(1_800_000_000));
        Self { disk: SimDisk::new(seed), seconds, ids: Arc::default() }
    }

    /// Its ids differ from those of the new machine that wrote the files.
    pub fn with_files(files: &Files) -> Self {
        let machine = Self::new(0);
        machine.ids.store(1 << 32, SeqCst);
        files.iter().for_each(|(name, bytes)| machine.disk.put(name, bytes));
        machine
    }

    pub fn pass(&self, time: Duration) {
        self.seconds.fetch_add(time.as_secs(), SeqCst);
    }

    pub fn resources(&self) -> Resources {
        let seconds = Arc::clone(&self.seconds);
        Resources::with_clock(move || {
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.load(SeqCst))
        })
    }

    pub fn new_id(&self) -> Uid {
        Uid::from_u64_pair(0, self.ids.fetch_add(1, SeqCst) + 1)
    }

    pub fn open(&self) -> Store {
        self.try_open().unwrap()
    }

    pub fn try_open(&self) -> Result<Store, OpenError> {
        self.open_within(64 << 20)
    }

    pub fn open_within(&self, budget: u64) -> Result<Store, OpenError> {
        let machine = self.clone();
        let seconds = Arc::clone(&self.seconds);
        let platform = Platform {
            disk: self.disk.mount(),
            clock: Arc::new(SteadyClock::new(move || {
                let time = Duration::from_secs(seconds.load(SeqCst));
                (SystemTime::UNIX_EPOCH + time, time)
            })),
            new_id: Arc::new(move || machine.new_id()),
            dial: Arc::new(|endpoint| endpoint.connect_lazy()),
            workers: Workers::InPlace(|| Duration::ZERO),
            left_out: None,
        };
        Store::open(platform, Budget::new(budget))
    }

    /// Why the store does not open. It must then have changed nothing.
    #[track_caller]
    pub fn refusal(&self) -> OpenError {
        let before = self.disk.files();
        let error = self.try_open().err().expect("a refusal");
        assert!(self.disk.files() == before, "files changed, though: {error}");
        error
    }

    /// A filter that is in no store.
    pub fn filter(&self, spec: Spec, numbers: Range<u32>) -> Filter {
        let filter = Filter::new_in(spec, &self.resources()).unwrap();
        filter.add_all(keys(numbers)).unwrap();
        filter
    }

    /// What an import makes of RedisBloom's dump of the keys 0 to 99.
    pub fn filter_from_redis(&self) -> Filter {
        let dump = FileReader::open(Cursor::new(REDIS_DUMP), Origin::RedisBloom(KeyType::Bytes));
        dump.unwrap().to_filter(&self.resources()).unwrap()
    }

    pub fn names_ending(&self, suffix: &str) -> Vec<String> {
        self.disk.files().into_keys().filter(|name| name.ends_with(suffix)).collect()
    }
}

pub fn name(name: &str) -> Name {
    Name::new("name", name.into()).unwrap()
}

pub fn keys(numbers: Range<u32>) -> impl Iterator<Item = String> {
    numbers.map(|number| number.to_string())
}

pub fn hashes(spec: &Spec, numbers: Range<u32>) -> Vec<KeyHash> {
    let mut hashes = Vec::new();
    spec.hash_into(keys(numbers), &mut hashes).unwrap();
    hashes
}

pub fn file_of(filter: &Filter) -> Vec<u8> {
    filter.export(Format::Native).unwrap().flatten().collect()
}

/// Puts `filter` in a spool, as an upload does.
pub fn upload(store: &Store, filter: &Filter) -> Result<Spool> {
    let mut spool = store.manifest.new_spool()?;
    spool.write_all(&file_of(filter))?;
    Ok(spool)
}

pub trait Shortcuts {
    /// These three take the steps that a server's writer does.
    fn execute(&self, command: Command) -> Result<Record>;
    fn import(&self, name: Name, file: Spool) -> Result<Record>;
    fn merge(&self, target: &FilterEntry, source: LocalSource, options: MergeOptions)
    -> Result<()>;
    fn create(&self, filter: &str, spec: Spec) -> Result<Uid>;
    fn delete(&self, filter: &str) -> Result<()>;
    /// Succeeds when a server would acknowledge.
    fn add_keys(&self, filter: &str, numbers: Range<u32>) -> Result<()>;
    fn merge_in(&self, filter: &str, source: &Filter) -> Result<()>;
    fn stack_on(&self, filter: &str, source: &Filter) -> Result<()>;
    /// Takes the lines of another replica's copy, on which `source` is stacked, as a repair does.
    /// Returns that copy. The lines are not yet flushed.
    fn take_base(&self, target: &FilterEntry, source: &Filter) -> Result<Filter>;
    fn has(&self, filter: &str, numbers: Range<u32>) -> bool;
    /// For each filter, its digest or why it does not answer.
    fn digests(&self) -> BTreeMap<String, Result<[u8; 16], String>>;
}

impl Shortcuts for Store {
    fn execute(&self, command: Command) -> Result<Record> {
        let checked =
            self.manifest.catalog(|catalog| catalog.check(&command, Moment::default()))?;
        let record = checked.record.expect("a command for a filter");
        let is_create = matches!(command, Command::Create { .. });
        let _prepared = is_create.then(|| self.preparer.prepare_create(record)).transpose()?;
        self.changes.apply(&[Change::Command(command)], None).map(|()| record)
    }

    fn import(&self, name: Name, file: Spool) -> Result<Record> {
        let uid = (self.platform.new_id)();
        let whole = vec![(uid, file.whole())];
        let (record, _prepared) =
            self.preparer.prepare_imports(file, whole, |_| Ok(()))?.remove(0)?;
        let create = Command::Create { name, record, or_keep: false };
        self.changes.apply(&[Change::Command(create)], None).map(|()| record)
    }

    fn merge(
        &self,
        target: &FilterEntry,
        source: LocalSource,
        options: MergeOptions,
    ) -> Result<()> {
        let source = self.preparer.plan_merge(target, source, options)?;
        let Some(prepared) = self.preparer.prepare_merge(target.uid, target, source, options)?.1
        else {
            return self.bits.flush();
        };
        self.changes.apply(&[Change::Merge { uid: target.uid, prepared: prepared.id }], None)?;
        self.bits.finish_merges(target)
    }

    fn create(&self, filter: &str, spec: Spec) -> Result<Uid> {
        let record = Record::new((self.platform.new_id)(), spec);
        Ok(self.execute(Command::Create { name: name(filter), record, or_keep: false })?.uid)
    }

    fn delete(&self, filter: &str) -> Result<()> {
        self.execute(Command::Delete { name: name(filter), expected: None }).map(drop)
    }

    fn add_keys(&self, filter: &str, numbers: Range<u32>) -> Result<()> {
        let entry = self.filters.get(&name(filter))?;
        let (_, ticket) = self.bits.add(&entry, &hashes(entry.filter.spec(), numbers), None)?;
        // The ticket decides.
        let _ = self.bits.flush();
        outcome(&ticket)
    }

    fn merge_in(&self, filter: &str, source: &Filter) -> Result<()> {
        let target = self.filters.get(&name(filter))?;
        self.merge(&target, LocalSource::File(upload(self, source)?), FORCE)
    }

    fn stack_on(&self, filter: &str, source: &Filter) -> Result<()> {
        let target = self.filters.get(&name(filter))?;
        self.merge(&target, LocalSource::File(upload(self, source)?), STACK)
    }

    fn take_base(&self, target: &FilterEntry, source: &Filter) -> Result<Filter> {
        let copy = Filter::unallocated(*target.filter.spec(), &self.resources).unwrap();
        let rules = MergeRules { stack: true, ..MergeRules::default() };
        copy.prepare_merge_by(source, rules, WhenTooFull::Force).unwrap().apply().unwrap();
        let [(layer, lines)] = copy.replication().written_layers()[..] else {
            panic!("with several layers, a failure could leave a part of them");
        };
        assert!(layer.base.is_some());
        let words = copy.replication().read_lines(&layer, 0..lines);
        self.bits.or_lines(target, &layer, 0, &words, Persistence::Disk).map(|()| copy)
    }

    fn has(&self, filter: &str, numbers: Range<u32>) -> bool {
        let answers = self.filters.get(&name(filter)).unwrap().filter.contains_all(keys(numbers));
        !answers.unwrap().contains(&false)
    }

    fn digests(&self) -> BTreeMap<String, Result<[u8; 16], String>> {
        let digest =
            |name| self.filters.get(name).map(|it| it.filter.digest()).map_err(|e| e.to_string());
        let filters = self.filters.list("", "", usize::MAX);
        filters.iter().map(|(name, _)| (name.as_str().into(), digest(name))).collect()
    }
}

pub fn outcome(ticket: &bloomsmith::store::Ticket) -> Result<()> {
    futures_util::FutureExt::now_or_never(ticket.durable()).expect("a flush resolves every ticket")
}
