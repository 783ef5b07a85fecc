//! `export`.

use std::io::{self, IsTerminal};
use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use bloomsmith_client::Client;
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use futures_util::future::OptionFuture;
use serde_json::json;

use super::destination::Destination;
use super::signals::interruption;
use crate::args::Export;
use crate::output::{self, report};
use crate::progress::{Progress, with_spinner};

pub async fn run(client: &Client, Export { target, file, format }: Export) -> Result<()> {
    let cannot_write = || format!("cannot write {}", file.display());
    let mut export = with_spinner(client.filter(&target.name).export(format)).await?;
    let mut destination = Destination::open(&file).with_context(cannot_write)?;
    let to_stdout = matches!(destination, Destination::Stdout);
    ensure!(
        !(to_stdout && io::stdout().is_terminal()),
        "an export is binary: redirect standard output, or name a file"
    );
    let failed = |error| {
        if to_stdout {
            output::stdout_error(error)
        } else {
            anyhow::Error::new(error).context(cannot_write())
        }
    };

    // Dying of a signal would leave a staging file behind.
    let is_staged = matches!(destination, Destination::Staged { .. });
    let mut interrupt = pin!(OptionFuture::from(is_staged.then(interruption).transpose()?));
    let total_bytes = export.total_bytes();
    let progress = Progress::bytes(Some(total_bytes));
    loop {
        let piece = tokio::select! {
            biased;
            _ = &mut interrupt, if is_staged => bail!("interrupted"),
            piece = export.try_next() => piece?,
        };
        let Some(piece) = piece else { break };
        destination.write(&piece).map_err(failed)?;
        progress.bar.inc(piece.len() as u64);
    }
    destination.commit().map_err(failed)?;
    drop(progress);

    if to_stdout {
        return Ok(());
    }
    let json = json!({ "name": target.name, "file_bytes": total_bytes });
    report(target.json, json, format!("exported {}: {}", target.name, ByteSize(total_bytes)))
}
