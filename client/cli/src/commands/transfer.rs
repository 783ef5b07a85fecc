//! `merge`, `export` and `import`: the commands that move whole filters.

use std::io::{self, IsTerminal};
use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use bloomsmith_client::{Client, ImportOptions, MergeFrom, json};
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use futures_util::future::OptionFuture;
use indicatif::HumanCount;
use serde_json::json;

use super::destination::Destination;
use super::signals::interruption;
use crate::args::{Export, Import, Merge};
use crate::describe;
use crate::input::Source;
use crate::output::{self, report};
use crate::progress::{Progress, with_spinner};

pub async fn merge(client: &Client, args: Merge) -> Result<()> {
    let Merge { target, from, peer, peer_security, dry_run, force } = args;
    let name = &target.name;
    let mut request = MergeFrom::new(&from);
    if let Some(peer) = peer {
        request = peer_security.apply(request.peer(peer))?;
    }
    if dry_run {
        request = request.dry_run();
    }
    if force {
        request = request.force();
    }
    let merged = with_spinner(client.filter(name).merge(request)).await?;

    if merged.over_capacity && dry_run {
        output::warn(format!("{name} would be over capacity"));
    } else if merged.over_capacity {
        output::warn(describe::over_capacity(name, merged.estimated_fp_rate));
    }
    let json = json!({
        "name": name,
        "dry_run": dry_run,
        "added_bits": merged.added_bits,
        "estimated_count": merged.estimated_count,
        "estimated_fp_rate": merged.estimated_fp_rate,
        "over_capacity": merged.over_capacity,
    });
    let text = format!(
        "{} {from} into {name}: {} new bits, {}",
        if dry_run { "would merge" } else { "merged" },
        HumanCount(merged.added_bits),
        describe::fullness(merged.estimated_count, merged.estimated_fp_rate),
    );
    report(target.json, json, text)
}

pub async fn export(client: &Client, Export { target, file, format }: Export) -> Result<()> {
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

pub async fn import(client: &Client, args: Import) -> Result<()> {
    let Import { target, file, format, funnel, policy, merge, force } = args;
    let mut options = ImportOptions::default().format(format).policy(policy.to_policy());
    if let Some(funnel) = funnel {
        options = options.funnel(funnel);
    }
    if merge {
        options = options.merge();
    }
    if force {
        options = options.force();
    }
    let source = Source::open(&file)?;
    let progress = source.progress();
    let reader = progress.bar.wrap_async_read(tokio::fs::File::from_std(source.file));
    let imported = client.import(&target.name, reader, options).await;
    let info = imported.with_context(|| format!("cannot import {}", source.label))?;
    drop(progress);

    if info.over_capacity {
        output::warn(describe::over_capacity(&info.name, info.estimated_fp_rate));
    }
    let done = if merge { "merged the file into" } else { "imported" };
    let fullness = describe::fullness(info.estimated_count, info.estimated_fp_rate);
    report(target.json, json::filter(&info), format!("{done} {}: {fullness}", info.name))
}
