//! The command line on CSV and JSON Lines, against awk and jq.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use crate::machine::{Pinned, peak_memory};
use crate::measure::{RATE, Samples, US};
use crate::report::{self, Comparison, Target, Unit, count};
use crate::sdk::NAME;
use crate::{Bench, sdk};

/// One record in this many repeats an earlier id.
const REPEAT_PERIOD: usize = 5;

const MEMORY_POLL_PERIOD: Duration = Duration::from_millis(10);

struct Case {
    name: &'static str,
    write_record: fn(&mut dyn Write, &Event) -> std::io::Result<()>,
    flags: [&'static str; 2],
    peer: &'static [&'static str],
    /// Otherwise it prints a line for every record.
    peer_drops_repeats: bool,
    target: f64,
}

const CASES: [Case; 2] = [
    Case {
        name: "dedup --csv",
        write_record: write_csv,
        flags: ["--csv", "2"],
        peer: &["awk", "-F,", "!seen[$2]++"],
        peer_drops_repeats: true,
        target: 5.0,
    },
    Case {
        name: "dedup --json-field",
        write_record: write_json,
        flags: ["--json-field", "id"],
        peer: &["jq", "-r", ".id"],
        peer_drops_repeats: false,
        target: 10.0,
    },
];

struct Event {
    time: usize,
    id: u64,
    user: u32,
    cents: u32,
}

fn write_csv(out: &mut dyn Write, Event { time, id, user, cents }: &Event) -> std::io::Result<()> {
    writeln!(out, "{time},{id:016x},user{user}@example.com,checkout,{cents}")
}

fn write_json(out: &mut dyn Write, Event { time, id, user, cents }: &Event) -> std::io::Result<()> {
    let user = format_args!(r#"{{"email":"user{user}@example.com"}}"#);
    writeln!(
        out,
        r#"{{"time":{time},"id":"{id:016x}","user":{user},"kind":"checkout","cents":{cents}}}"#
    )
}

struct Run {
    seconds: f64,
    lines: usize,
    peak_bytes: u64,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let records = bench.size(20_000_000, 100_000);
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("records");
    let title = format!(
        "Seconds for a file of {} records, of which a fifth repeat an id, into a filter sized for \
         all at 1%.",
        count(records)
    );
    let table = Comparison::start(bench, title, Unit::Seconds);
    let mut memory = Vec::new();
    for case in CASES {
        write_records(&path, &case, records / 10)?;
        let tenth = ours(bench, &case, &path, records / 10).await?.peak_bytes;

        write_records(&path, &case, records)?;
        let peer = format!("`{}`", case.peer.join(" "));
        let mut samples = Samples::default();
        let (mut our_peak, mut their_peak) = (0, 0);
        for _ in 0..bench.runs {
            let run = ours(bench, &case, &path, records).await?;
            samples.record(case.name, US, run.seconds);
            our_peak = run.peak_bytes.max(our_peak);
            let run = theirs(bench, &case, &path, records)?;
            samples.record(case.name, &peer, run.seconds);
            their_peak = run.peak_bytes.max(their_peak);
        }
        let [ours, theirs] = [US, &peer].map(|who| samples.best(case.name, who));
        table.row(format!("`{}`", case.name), ours?, theirs?, Target::Faster(case.target));
        memory.push((case.name, [tenth, our_peak, their_peak].map(ByteSize)));
    }

    let columns = ["Work", "A tenth of the records", "All", "The peer, on all"];
    report::table("Peak resident memory of the command.", &columns);
    for (name, [tenth, all, theirs]) in memory {
        report::row(&[&format!("`{name}`"), &tenth, &all, &theirs]);
    }
    Ok(())
}

fn write_records(path: &Path, case: &Case, records: usize) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..records {
        let is_repeat = index % REPEAT_PERIOD == REPEAT_PERIOD - 1;
        let earlier = random.usize(..=index / REPEAT_PERIOD) * REPEAT_PERIOD;
        let number = if is_repeat { earlier } else { index };
        // An odd factor keeps distinct numbers distinct.
        let id = (number as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let (user, cents) = (random.u32(..1_000_000), random.u32(..100_000));
        (case.write_record)(
            &mut out,
            &Event { time: 1_800_000_000 + index / 100, id, user, cents },
        )?;
    }
    // So that the file is not written back during a measurement.
    Ok(out.into_inner()?.sync_all()?)
}

fn distinct(records: usize) -> usize {
    records - records / REPEAT_PERIOD
}

async fn ours(bench: &Bench, case: &Case, path: &Path, records: usize) -> Result<Run> {
    let (server, _) = sdk::start(bench.cores.server, records).await?;
    let run = measure(
        bench,
        server.cli().args(["dedup", NAME]).args(case.flags).arg("--file").arg(path),
    )?;
    let most = distinct(records);
    let least = most - (most as f64 * RATE) as usize;
    ensure!((least..=most).contains(&run.lines), "{} printed {} of {most}", case.name, run.lines);
    Ok(run)
}

fn theirs(bench: &Bench, case: &Case, path: &Path, records: usize) -> Result<Run> {
    let run = measure(bench, Command::new(case.peer[0]).args(&case.peer[1..]).arg(path))?;
    let expected = if case.peer_drops_repeats { distinct(records) } else { records };
    ensure!(run.lines == expected, "{} printed {} of {expected}", case.peer[0], run.lines);
    Ok(run)
}

/// The command has the client's core. Its output is counted on the server's.
fn measure(bench: &Bench, command: &mut Command) -> Result<Run> {
    let start = Instant::now();
    let mut child = {
        let _pinned = Pinned::this_thread(bench.cores.client)?;
        command.stdout(Stdio::piped()).spawn().with_context(|| format!("cannot run {command:?}"))?
    };
    let _pinned = Pinned::this_thread(bench.cores.server)?;
    let mut output = child.stdout.take().context("the command has no output")?;
    let mut buffer = vec![0; 1 << 20];
    let (mut lines, mut peak_bytes) = (0, 0);
    let mut next_poll = start;
    while let read @ 1.. = output.read(&mut buffer)? {
        lines += memchr::memchr_iter(b'\n', &buffer[..read]).count();
        if Instant::now() >= next_poll {
            // A process that has ended has none.
            peak_bytes = peak_memory(child.id()).unwrap_or(peak_bytes);
            next_poll = Instant::now() + MEMORY_POLL_PERIOD;
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(Run { seconds: start.elapsed().as_secs_f64(), lines, peak_bytes })
}
