//! RedisBloom's side of a comparison.

mod wire;

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::keys::Key;
use crate::machine::{Pinned, field};
use crate::measure::{Pass, RATE, Samples, Work};
use crate::report;
use wire::{Connection, encode};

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

/// A RedisBloom with one scratch filter. Dropping this removes the filter and restores the rest.
pub struct Redis {
    addr: String,
    control: Connection,
    key: String,
    settings_before: Vec<(&'static str, String)>,
    pinned: Vec<Pinned>,
}

impl Redis {
    /// Connects, moves a local Redis to `core`, and prints what it is.
    pub fn connect(addr: &str, core: usize) -> Result<Self> {
        let mut redis = Self {
            addr: addr.to_owned(),
            control: Connection::open(addr)?,
            key: format!("bloomsmith:bench:{:08x}", fastrand::u32(..)),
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
        let is_same = title.contains("redis") && title.contains(field(&info, "tcp_port")?);
        if redis.control.is_loopback()? && is_same {
            redis.pinned = Pinned::process(pid, core)?;
        }
        for (name, value) in SETTINGS {
            redis.settings_before.push((name, redis.control.call(&["CONFIG", "GET", name])?));
            redis.set(name, value)?;
        }
        let place = if redis.pinned.is_empty() { "**not pinned**" } else { "on the server's core" };
        println!("\nRedis {} with RedisBloom {module}, {place}.", field(&info, "redis_version")?);
        Ok(redis)
    }

    /// Replaces the filter by one that cannot grow, which is RedisBloom's fastest kind.
    pub fn reserve(&mut self, capacity: usize) -> Result<()> {
        self.reserve_with(capacity, &["NONSCALING"])
    }

    /// Replaces the filter by one that grows.
    pub fn reserve_growing(&mut self, capacity: usize) -> Result<()> {
        self.reserve_with(capacity, &[])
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
        Ok(self.control.call(&["BF.INFO", &self.key, "SIZE"])?.parse()?)
    }

    /// Pipelines batches that were encoded beforehand.
    pub fn streamed(&self, work: Work, keys: &[Key], batch: usize) -> Result<Pass> {
        let name = if work == Work::Add { "BF.MADD" } else { "BF.MEXISTS" };
        let commands: Vec<_> = keys.chunks(batch).map(|keys| self.command(name, keys)).collect();
        let (commands, mut connection) = (commands.concat(), Connection::open(&self.addr)?);
        let start = Instant::now();
        let yes = connection.pipeline(&commands, keys.len())?;
        Ok(Pass::since(start, keys.len(), yes))
    }

    /// Gives each batch size a share of the keys, and records each as a way of `who`. Returns the
    /// number of yeses.
    pub fn try_batch_sizes(
        &self,
        samples: &mut Samples,
        who: &str,
        work: Work,
        keys: &[Key],
    ) -> Result<usize> {
        let mut yes = 0;
        let shares = keys.chunks(keys.len().div_ceil(BATCH_SIZES.len()));
        for (batch, share) in BATCH_SIZES.into_iter().zip(shares) {
            let batch = batch.min(share.len());
            let pass = self.streamed(work, share, batch)?;
            samples.record_pass(work, &with_batches(who, batch), pass, RATE)?;
            yes += pass.yes;
        }
        Ok(yes)
    }

    /// One key a command, with one command in flight on each connection.
    pub fn calls(&self, work: Work, keys: &[Key], connections: usize) -> Result<Pass> {
        let name = if work == Work::Add { "BF.ADD" } else { "BF.EXISTS" };
        let commands: Vec<_> = keys.chunks(1).map(|key| self.command(name, key)).collect();
        let open = (0..connections).map(|_| Connection::open(&self.addr));
        let mut open = open.collect::<Result<Vec<_>>>()?;
        let (start, mut yes) = (Instant::now(), 0);
        for turn in 0..commands.len() + connections {
            let connection = &mut open[turn % connections];
            if turn >= connections {
                yes += usize::from(connection.answer()?);
            }
            if let Some(command) = commands.get(turn) {
                connection.send(command)?;
            }
        }
        Ok(Pass::since(start, keys.len(), yes))
    }

    fn command(&self, name: &str, keys: &[Key]) -> Vec<u8> {
        let mut words = vec![name.as_bytes(), self.key.as_bytes()];
        words.extend(keys.iter().map(Key::as_slice));
        encode(&words)
    }

    fn reserve_with(&mut self, capacity: usize, options: &[&str]) -> Result<()> {
        self.control.call(&["DEL", &self.key])?;
        let reserve = ["BF.RESERVE", &self.key, &RATE.to_string(), &capacity.to_string()];
        self.control.call(&[&reserve, options].concat()).map(drop)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.control.call(&["CONFIG", "SET", name, value]).map(drop)
    }

    fn restore(&mut self) -> Result<()> {
        self.control.call(&["DEL", &self.key])?;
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

/// The name under which [`Redis::try_batch_sizes`] records a batch size.
pub fn with_batches(who: &str, batch: usize) -> String {
    format!("{who} (batches of {})", report::count(batch))
}
