//! Restarting a server that holds the large filter, against reading its files.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bloomsmith_client::{Client, Filter};
use bloomsmith_tests::Server;
use rustix::fs::{Advice, fadvise};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::large::{NAME, Original, report_peaks};
use crate::measure::{Samples, US, Work};
use crate::report::{Comparison, Target, Unit};
use crate::{Bench, machine, sdk};

const READ: &str = "reading its files";

struct Case {
    name: &'static str,
    signal: Signal,
    cached: bool,
}

const CASES: [Case; 4] = [
    Case { name: "after `kill -9`, files on disk", signal: Signal::KILL, cached: false },
    Case { name: "after `kill -9`, files cached", signal: Signal::KILL, cached: true },
    Case { name: "after SIGTERM, files on disk", signal: Signal::TERM, cached: false },
    Case { name: "after SIGTERM, files cached", signal: Signal::TERM, cached: true },
];

pub async fn run(bench: &Bench, original: &Original, mut server: Server) -> Result<()> {
    let recent = &original.keys[..original.keys.len() / 30];
    let mut samples = Samples::default();
    for _ in 0..bench.runs {
        for Case { name, signal, cached } in CASES {
            // Every stop finds recent adds in the log. These change no bit.
            sdk::streamed(&filter_of(&server).await?, Work::Add, recent).await?;
            stop(&server, signal)?;
            let files = files_under(server.data_dir())?;
            let prepare =
                || files.iter().try_for_each(|file| if cached { read(file) } else { evict(file) });

            prepare()?;
            let start = Instant::now();
            files.iter().try_for_each(|file| read(file))?;
            samples.record(name, READ, start.elapsed().as_secs_f64());

            prepare()?;
            let start = Instant::now();
            server.restart();
            let filter = filter_of(&server).await?;
            let found = filter.contains(original.keys[0]).await.context("after a restart")?;
            samples.record(name, US, start.elapsed().as_secs_f64());
            ensure!(found && filter.digest().await? == original.digest, "a restart lost bits");
            samples.record("restart", "peak", machine::peak_memory(server.pid())? as f64);
        }
    }

    let title = "Seconds from a restart until a query is answered. Digests are equal.";
    let table = Comparison::start(bench, title, Unit::Seconds);
    for Case { name, .. } in CASES {
        table.row(name, samples.best(name, US)?, samples.best(name, READ)?, Target::Within(3.0));
    }
    report_peaks(bench, original, &samples, &["restart"])
}

async fn filter_of(server: &Server) -> Result<Filter> {
    Ok(Client::connect(server.addr()).await?.filter(NAME))
}

/// Waits for the server's end, and leaves its exit status for `Server` to collect.
fn stop(server: &Server, signal: Signal) -> Result<()> {
    let pid = Pid::from_raw(server.pid().try_into()?).context("the server has no id")?;
    kill_process(pid, signal)?;
    waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
    Ok(())
}

pub fn files_under(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    Ok(files)
}

fn read(path: &Path) -> Result<()> {
    let mut file = File::open(path)?;
    let mut buffer = vec![0; 1 << 20];
    while file.read(&mut buffer)? > 0 {}
    Ok(())
}

/// Drops a file from the page cache.
fn evict(path: &Path) -> Result<()> {
    let file = File::open(path)?;
    file.sync_all()?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}
