//! RedisBloom's side of a comparison.

mod wire;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bloomsmith_client::{KeyBatch, KeyRef};

use crate::keys::{AnyKey, Key};
use crate::machine::{Pinned, field};
use crate::measure::{Pass, RATE, Samples, Shape, Work};
use crate::report;
use wire::{Connection, push_word, start_command};

pub const REDIS: &str = "RedisBloom";
pub const DURABLE_REDIS: &str = "RedisBloom, `appendfsync always`";

/// Large batches share out an fsync, and small ones stay in the cache.
const BATCH_SIZES: [usize; 4] = [100, 1000, 10_000, 100_000];

/// What it runs with: nothing in the background takes its core, and at first nothing is stored.
const SETTINGS: [(&str, &str); 4] = [
    ("appendonly", "no"),
    ("appendfsync", "always"),
    ("auto-aof-rewrite-percentage", "0"),
    ("save", ""),
];

/// A RedisBloom with scratch filters. Dropping this removes them and restores the rest.
pub struct Redis {
    addr: String,
    control: Connection,
    /// What the names of the filters start with.
    prefix: String,
    filters: Vec<String>,
    rate: f64,
    settings_before: Vec<(&'static str, String)>,
    pinned: Vec<Pinned>,
}

impl Redis {
    /// Connects, moves a local Redis to `core`, and prints what it is.
    pub fn connect(addr: &str, core: usize) -> Result<Self> {
        let mut redis = Self {
            addr: addr.to_owned(),
            control: Connection::open(addr)?,
            prefix: format!("bench:{:08x}", fastrand::u32(..)),
            filters: Vec::new(),
            rate: RATE,
            settings_before: Vec::new(),
            pinned: Vec::new(),
        };
        let info = redis.control.call(&["INFO", "server", "modules"])?;
        let module = info.lines().find_map(|line| line.strip_prefix("module:name=bf,ver="));
        let module = module.and_then(|rest| rest.split(',').next());
        let module = module.with_context(|| format!("Redis at {addr} has no RedisBloom"))?;

        // Behind a forwarded port, the id may be that of some other process of this machine.
        let pid = field(&info, "process_id")?.parse()?;
        let title = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let is_valkey = field(&info, "valkey_version").is_ok();
        let is_same = title.contains(if is_valkey { "valkey" } else { "redis" })
            && title.contains(field(&info, "tcp_port")?);
        if redis.control.is_loopback()? && is_same {
            redis.pinned = Pinned::process(pid, core)?;
        }
        for (name, value) in SETTINGS {
            redis.settings_before.push((name, redis.control.call(&["CONFIG", "GET", name])?));
            redis.set(name, value)?;
        }
        let place = if redis.pinned.is_empty() { "**not pinned**" } else { "on the server's core" };
        if is_valkey {
            let version = field(&info, "valkey_version")?;
            println!("\n{REDIS} here means Valkey {version} with valkey-bloom {module}, {place}.");
        } else {
            let version = field(&info, "redis_version")?;
            println!("\nRedis {version} with RedisBloom {module}, {place}.");
        }
        Ok(redis)
    }

    /// Replaces the filters by one of the usual shape.
    pub fn reserve(&mut self, capacity: usize) -> Result<()> {
        self.reserve_as(Shape::usual(capacity))
    }

    /// Replaces the filters. Those that cannot grow are RedisBloom's fastest kind.
    pub fn reserve_as(&mut self, Shape { capacity, rate, grows, filters }: Shape) -> Result<()> {
        self.remove_filters()?;
        self.name_filters(filters);
        self.rate = rate;
        let rate = rate.to_string();
        let capacity = capacity.to_string();
        for name in &self.filters {
            let mut reserve = vec!["BF.RESERVE", name, &rate, &capacity];
            reserve.extend((!grows).then_some("NONSCALING"));
            self.control.call(&reserve)?;
        }
        Ok(())
    }

    pub fn addr(&self) -> &str {
        &self.addr
    }

    /// The name of the first filter.
    pub fn name(&self) -> &str {
        &self.filters[0]
    }

    pub fn names(&self) -> &[String] {
        &self.filters
    }

    /// Runs `work` with every write on disk before its reply.
    pub fn durably<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.set("appendonly", "yes")?;
        // Until the first rewrite ends, Redis does not sync what it acknowledges.
        loop {
            let info = self.control.call(&["INFO", "persistence"])?;
            ensure!(
                field(&info, "aof_last_bgrewrite_status")? == "ok",
                "Redis cannot write its log"
            );
            let rewrite = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"];
            if [field(&info, rewrite[0])?, field(&info, rewrite[1])?] == ["0", "0"] {
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let outcome = work(self)?;
        self.set("appendonly", "no")?;
        Ok(outcome)
    }

    pub fn size_bytes(&mut self) -> Result<u64> {
        Ok(self.control.call(&["BF.INFO", &self.filters[0], "SIZE"])?.parse()?)
    }

    /// A command for each batch, to each filter in turn.
    pub fn commands(&self, work: Work, keys: &[impl AnyKey], batch: usize) -> Vec<u8> {
        let verb = if work == Work::Add { "BF.MADD" } else { "BF.MEXISTS" };
        let batches = keys.chunks(batch).zip(self.filters.iter().cycle());
        batches.map(|(keys, filter)| command(verb, filter, keys)).collect::<Vec<_>>().concat()
    }

    /// Pipelines batches that were encoded beforehand.
    pub fn streamed(&self, work: Work, keys: &[impl AnyKey], batch: usize) -> Result<Pass> {
        let commands = self.commands(work, keys, batch);
        let mut connection = Connection::open(&self.addr)?;
        let start = Instant::now();
        let yes = connection.pipeline(&commands, keys.len())?;
        Ok(Pass::since(start, keys.len(), yes))
    }

    /// Asks every filter for each batch, in one pipeline a batch that was encoded beforehand.
    pub fn search(&self, keys: &[Key], batch: usize) -> Result<Pass> {
        let ask_all = |keys: &[Key]| {
            let commands = self.filters.iter().flat_map(|name| command("BF.MEXISTS", name, keys));
            (commands.collect::<Vec<_>>(), keys.len() * self.filters.len())
        };
        let pipelines: Vec<_> = keys.chunks(batch).map(ask_all).collect();
        let mut connection = Connection::open(&self.addr)?;
        let start = Instant::now();
        let yes =
            pipelines.iter().map(|(commands, answers)| connection.pipeline(commands, *answers));
        let yes = yes.sum::<Result<_>>()?;
        Ok(Pass::since(start, keys.len(), yes))
    }

    /// Gives each batch size a share of the keys, and records each as a way of `who`. Returns the
    /// number of yeses.
    pub fn try_batch_sizes(
        &self,
        samples: &mut Samples,
        who: &str,
        work: Work,
        keys: &[impl AnyKey],
    ) -> Result<usize> {
        let mut yes = 0;
        for (batch, share) in shares(keys) {
            let pass = self.streamed(work, share, batch)?;
            samples.record_pass(work, &with_batches(who, batch), pass, self.rate)?;
            yes += pass.yes;
        }
        Ok(yes)
    }

    /// One key a command, with one command in flight on each connection.
    pub fn calls(&self, work: Work, keys: &[Key], connections: usize) -> Result<Pass> {
        let verb = if work == Work::Add { "BF.ADD" } else { "BF.EXISTS" };
        let commands: Vec<_> = keys.chunks(1).map(|key| command(verb, self.name(), key)).collect();
        self.send_in_turn(&commands, connections)
    }

    /// Replaces the filters by one for each key, which that key's add creates.
    pub fn first_adds(&mut self, keys: &[Key], connections: usize) -> Result<Pass> {
        self.remove_filters()?;
        self.name_filters(keys.len());
        let adds = self.filters.iter().zip(keys.chunks(1));
        let commands: Vec<_> = adds.map(|(name, key)| command("BF.ADD", name, key)).collect();
        self.durably(|redis| redis.send_in_turn(&commands, connections))
    }

    fn name_filters(&mut self, count: usize) {
        self.filters = (0..count).map(|number| format!("{}:{number}", self.prefix)).collect();
    }

    fn send_in_turn(&self, commands: &[Vec<u8>], connections: usize) -> Result<Pass> {
        let open = (0..connections).map(|_| Connection::open(&self.addr));
        let mut open = open.collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let mut yes = 0;
        for turn in 0..commands.len() + connections {
            let connection = &mut open[turn % connections];
            if turn >= connections {
                yes += usize::from(connection.answer()?);
            }
            if let Some(command) = commands.get(turn) {
                connection.send(command)?;
            }
        }
        Ok(Pass::since(start, commands.len(), yes))
    }

    fn remove_filters(&mut self) -> Result<()> {
        self.filters.drain(..).try_for_each(|name| self.control.call(&["DEL", &name]).map(drop))
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.control.call(&["CONFIG", "SET", name, value]).map(drop)
    }

    fn restore(&mut self) -> Result<()> {
        self.remove_filters()?;
        let before = std::mem::take(&mut self.settings_before);
        before.iter().try_for_each(|(name, value)| self.set(name, value))
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            eprintln!("warning: Redis was not put back as it was: {error:#}");
        }
    }
}

/// An integer goes as 8 bytes, which is less than its text would be.
fn command(verb: &str, filter: &str, keys: &[impl AnyKey]) -> Vec<u8> {
    let mut command = start_command(2 + keys.len());
    [verb, filter].iter().for_each(|word| push_word(&mut command, word.as_bytes()));
    for key in KeyBatch::from_iter(keys).iter() {
        match key {
            KeyRef::Bytes(bytes) => push_word(&mut command, bytes),
            KeyRef::Int(int) => push_word(&mut command, &int.to_le_bytes()),
        }
    }
    command
}

/// Each batch size to try, with its share of the keys.
pub fn shares<K>(keys: &[K]) -> impl Iterator<Item = (usize, &[K])> {
    let shares = keys.chunks(keys.len().div_ceil(BATCH_SIZES.len()));
    BATCH_SIZES.into_iter().zip(shares).map(|(batch, share)| (batch.min(share.len()), share))
}

/// The name under which [`Redis::try_batch_sizes`] records a batch size.
pub fn with_batches(who: &str, batch: usize) -> String {
    format!("{who} (batches of {})", report::count(batch))
}
