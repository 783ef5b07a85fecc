//! Cores, processes and the hardware's description.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The two cores that measurements use.
#[derive(Clone, Copy)]
pub struct Cores {
    pub server: usize,
    pub client: usize,
}

impl Cores {
    /// The first two that this process may use, so `taskset` chooses others.
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (server, client) = cores.next().zip(cores.next()).context("two cores are needed")?;
        Ok(Self { server, client })
    }
}

/// Holds a thread on one core until dropped. Threads and processes that it starts stay there.
#[must_use]
pub struct Pinned {
    thread: Option<Pid>,
    before: CpuSet,
}

impl Pinned {
    pub fn this_thread(core: usize) -> Result<Self> {
        Self::new(None, core)
    }

    /// Every thread of a process.
    pub fn process(pid: u32, core: usize) -> Result<Vec<Self>> {
        let pin = |task: std::io::Result<fs::DirEntry>| {
            let id = task?.file_name().to_string_lossy().parse()?;
            Self::new(Some(Pid::from_raw(id).context("a thread has no id")?), core)
        };
        fs::read_dir(format!("/proc/{pid}/task"))?.map(pin).collect()
    }

    fn new(thread: Option<Pid>, core: usize) -> Result<Self> {
        let before = sched_getaffinity(thread)?;
        let mut only = CpuSet::new();
        only.set(core);
        sched_setaffinity(thread, &only).with_context(|| format!("cannot pin to core {core}"))?;
        Ok(Self { thread, before })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // Fails only if the thread has ended.
        let _ = sched_setaffinity(self.thread, &self.before);
    }
}

/// The most memory that a process has had resident, in bytes.
pub fn peak_memory(pid: u32) -> Result<u64> {
    proc_bytes(&format!("/proc/{pid}/status"), "VmHWM")
}

/// The memory that a process has resident now, in bytes.
pub fn resident_memory(pid: u32) -> Result<u64> {
    proc_bytes(&format!("/proc/{pid}/status"), "VmRSS")
}

/// The time that a process has spent on any core, in all its threads.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    /// Linux reports it so, whatever its own timer's rate.
    const TICK: Duration = Duration::from_millis(10);
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("a process has no name")?;
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    Ok(TICK * user_and_system.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// What a command printed, if it succeeded.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}: {complaint}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The hardware and versions, in a line.
pub fn describe() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let huge_pages = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    let huge_pages = huge_pages.unwrap_or_default();
    Ok(format!(
        "{}, {} cores, {}, Linux {} (huge pages: {}), {}, bloomsmith {}",
        field(&cpus, "model name").unwrap_or(std::env::consts::ARCH),
        std::thread::available_parallelism()?,
        ByteSize(proc_bytes("/proc/meminfo", "MemTotal")?),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        huge_pages.split(['[', ']']).nth(1).unwrap_or("none"),
        output_of(Command::new("rustc").arg("--version"))?.trim(),
        env!("CARGO_PKG_VERSION"),
    ))
}

/// The value in a line `name: value`, as `/proc` and Redis's INFO write them.
pub fn field<'a>(text: &'a str, name: &str) -> Result<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) =
        fields.find(|(key, _)| key.trim() == name).with_context(|| format!("no field {name}"))?;
    Ok(value.trim())
}

fn proc_bytes(path: &str, name: &str) -> Result<u64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    Ok(field(&text, name)?.trim_end_matches(" kB").parse::<u64>()? * 1024)
}
