//! The server's processor time for a unary call of a stock stub, against the least that one can take.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use bloomsmith_tests::KilledOnDrop;

use super::languages::{build_driver, driver, file_of_keys, pass_of};
use crate::machine::{Pinned, cpu_time};
use crate::measure::{RATE, Samples, US, Work};
use crate::report::{Comparison, Target, Unit};
use crate::sdk::NAME;
use crate::{Bench, sdk};

const DO_NOTHING: &str = "a hyper handler that does nothing";

pub async fn run(bench: &Bench) -> Result<()> {
    build_driver("go")?;
    let calls = bench.size(200_000, 4000);
    let keys = file_of_keys(calls)?;
    let (server, _) = sdk::start(bench.cores.server, 1_000_000).await?;
    let (handler, address) = start_handler(bench)?;
    let _pinned = Pinned::this_thread(bench.cores.client)?;
    let sides = [(US, server.addr(), server.pid()), (DO_NOTHING, &address, handler.0.id())];
    let mut samples = Samples::default();
    for (who, address, pid) in sides.repeat(bench.runs) {
        let mut command = driver("go");
        command.args(["time", "stub", "contains", "64", address, NAME]).arg(keys.path());
        let before = cpu_time(pid)?;
        pass_of(&mut command)?.check(Work::Misses, RATE)?;
        samples.record(Work::Misses, who, (cpu_time(pid)? - before).as_secs_f64() / calls as f64);
    }
    let title = "Microseconds of the server's processor time for a one-key call from grpc-go.";
    let table = Comparison::start(bench, title, Unit::Microseconds);
    let [ours, theirs] = [US, DO_NOTHING].map(|who| samples.best(Work::Misses, who));
    table.row("64 connections", ours?, theirs?, Target::Within(1.3));
    Ok(())
}

/// Also gives its address.
fn start_handler(bench: &Bench) -> Result<(KilledOnDrop, String)> {
    let _pinned = Pinned::this_thread(bench.cores.server)?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_do-nothing"));
    let mut handler = KilledOnDrop(command.stdout(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(handler.0.stdout.take().context("no output")?).lines();
    Ok((handler, lines.next().context("the handler did not start")??))
}
