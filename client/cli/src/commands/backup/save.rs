//! `backup`. A filter is saved under the name that it had at the start, and followed by its uid.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bloomsmith_client::{Client, ErrorKind, Export, FileFormat, FilterInfo, TemplateInfo, json};
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use serde_json::json;

use super::concurrency::for_each_filter;
use super::dated::Rotation;
use super::draft::Draft;
use super::index::{Checksum, Index, SavedFilter};
use super::listing;
use super::location::Location;
use super::rules::{SavedPolicy, SavedTemplate};
use crate::args::Backup;
use crate::commands::signals::interruption;
use crate::describe;
use crate::output::{report, warn};
use crate::progress::Progress;

/// How often to look again for filters that were renamed.
const MAX_SAVE_ROUNDS: usize = 100;

/// A filter to save.
struct Wanted {
    /// What to save it as.
    name: String,
    file: usize,
    /// As it was last listed.
    info: FilterInfo,
}

enum Outcome {
    Saved(SavedFilter),
    Damaged(String),
    /// Its name no longer leads to it intact.
    Moved,
}

pub async fn save(client: &Client, args: Backup, timeout: Duration) -> Result<()> {
    let Backup { location, keep, prefix, json } = args;
    let place = Location::parse(&location, timeout)?;
    let mut rotation = keep.map(|keep| Rotation::new(place.clone(), keep));
    let backup = match &mut rotation {
        Some(rotation) => rotation.prepare_next().await?,
        None => place,
    };
    let index = make_backup(client, prefix.as_deref().unwrap_or_default(), &backup).await?;
    let concluded = conclude(client, &index, rotation.as_mut()).await;
    let removed = rotation.map(|rotation| rotation.removed).unwrap_or_default();
    let reported = report_backup(json, &backup, &index, &removed);
    // In this order, since a closed output counts as success.
    concluded.and(reported)
}

/// Tells the server of a backup that lacks nothing, and prunes the older ones.
async fn conclude(client: &Client, index: &Index, rotation: Option<&mut Rotation>) -> Result<()> {
    for (name, damage) in &index.damaged {
        warn(describe::damaged(name, damage));
    }
    // This comes before pruning, since only older backups have those filters.
    ensure!(
        index.damaged.is_empty(),
        "the backup lacks {}, for damage",
        describe::filters(index.damaged.len())
    );
    // A token that is scoped to prefixes backs up only a part, which the metrics should not show.
    if let Err(error) = client.note_backup().await
        && error.kind() != ErrorKind::Forbidden
    {
        warn(format!("the backup is complete, but the server's metrics will not show it: {error}"));
    }
    let Some(rotation) = rotation else { return Ok(()) };
    let pruned = rotation.prune(index.holding()).await;
    pruned.context("the backup is complete, but older ones are left")
}

fn report_backup(
    as_json: bool,
    backup: &Location,
    index: &Index,
    removed: &[String],
) -> Result<()> {
    let bytes = index.filters.values().map(|saved| saved.file_bytes).sum();
    let count = describe::filters_and_templates(index.filters.len(), index.templates.len());
    let mut text = format!("saved {count} to {backup}: {}", ByteSize(bytes));
    for older in removed {
        text += &format!("\nremoved {older}");
    }
    let saved: Vec<_> = index.filters.keys().collect();
    let damaged: Vec<_> = index.damaged.keys().collect();
    let fields = json!({
        "location": backup.to_string(),
        "saved": saved,
        "templates": index.templates.keys().collect::<Vec<_>>(),
        "damaged": damaged,
        "file_bytes": bytes,
        "removed": removed,
    });
    report(as_json, fields, text)
}

async fn make_backup(client: &Client, prefix: &str, backup: &Location) -> Result<Index> {
    let draft = Draft::begin(backup).await?;
    let interruption = interruption()?;
    let saved = tokio::select! {
        biased;
        () = interruption => Err(anyhow::anyhow!("interrupted; no backup was made")),
        saved = save_all(client, prefix, &draft) => saved,
    };
    match &saved {
        Ok(index) => draft.commit(index).await?,
        Err(_) => draft.discard().await,
    }
    saved
}

async fn save_all(client: &Client, prefix: &str, draft: &Draft<'_>) -> Result<Index> {
    let mut index = Index::begin();
    for TemplateInfo { template, .. } in client.list_templates(prefix).await? {
        // One with a shorter prefix also governs names that this backup leaves out.
        if template.prefix.starts_with(prefix) {
            index.templates.insert(template.prefix.clone(), SavedTemplate::new(&template));
        }
    }
    let listed = listing::find_all(client, prefix).await?;
    if listed.is_empty()
        && let Some(mistake) = describe::prefix_is_no_pattern(prefix)
    {
        bail!(mistake);
    }
    let progress = Progress::bytes(Some(listed.values().map(|info| info.size_bytes).sum()));
    let numbered = listed.into_iter().zip(1..);
    let mut wanted: Vec<_> =
        numbered.map(|((name, info), file)| Wanted { name, file, info }).collect();
    let save = async |filter: Wanted| {
        let outcome = save_one(client, &filter, draft, &progress).await;
        let outcome = outcome.with_context(|| format!("cannot save {}", filter.name))?;
        anyhow::Ok((filter, outcome))
    };
    for _ in 0..MAX_SAVE_ROUNDS {
        let mut moved = Vec::new();
        let mut outcomes = pin!(for_each_filter(wanted, |filter| filter.info.size_bytes, &save));
        while let Some((filter, outcome)) = outcomes.try_next().await? {
            match outcome {
                Outcome::Saved(saved) => {
                    index.filters.insert(filter.name, saved);
                }
                Outcome::Damaged(damage) => {
                    index.damaged.insert(filter.name, damage);
                }
                Outcome::Moved => moved.push(filter),
            }
        }
        if moved.is_empty() {
            return Ok(index);
        }
        wanted = find_again(client, moved).await?;
    }
    bail!("filters were renamed or cleared faster than they could be saved; no backup was made")
}

async fn save_one(
    client: &Client,
    wanted: &Wanted,
    draft: &Draft<'_>,
    progress: &Progress,
) -> Result<Outcome> {
    use ErrorKind::{DataLoss, FilterNotFound, UidMismatch};
    let FilterInfo { name, uid, damage, .. } = &wanted.info;
    if let Some(damage) = damage {
        return Ok(Outcome::Damaged(damage.clone()));
    }
    match client.filter(name).export_expecting(uid, FileFormat::Native).await {
        Ok(export) => Ok(Outcome::Saved(write(wanted, export, draft, progress).await?)),
        Err(error) if matches!(error.kind(), FilterNotFound | UidMismatch | DataLoss) => {
            Ok(Outcome::Moved)
        }
        Err(error) => Err(error.into()),
    }
}

async fn write(
    wanted: &Wanted,
    mut export: Export,
    draft: &Draft<'_>,
    progress: &Progress,
) -> Result<SavedFilter> {
    let mut file = draft.create_file(wanted.file)?;
    let mut checksum = Checksum::new(&wanted.name);
    while let Some(piece) = export.try_next().await? {
        checksum.update(&piece);
        progress.bar.inc(piece.len() as u64);
        file.write(piece).await?;
    }
    file.finish().await?;
    Ok(SavedFilter {
        file: wanted.file,
        file_bytes: export.total_bytes(),
        checksum: checksum.finish(),
        spec: json::spec(&wanted.info.spec),
        part_count: wanted.info.part_count,
        policy: SavedPolicy::new(&wanted.info.policy),
        is_empty: wanted.info.layers.iter().all(|layer| layer.set_bits == 0),
    })
}

/// Where each filter is now. One that was cleared or replaced gives way to what took its place.
async fn find_again(client: &Client, moved: Vec<Wanted>) -> Result<Vec<Wanted>> {
    // A rename may have left the prefix.
    let by_name = listing::find_all(client, "").await?;
    let by_uid: HashMap<_, _> = by_name.values().map(|info| (&info.uid, info)).collect();
    let mut wanted = Vec::new();
    for old in moved {
        match by_uid.get(&old.info.uid).copied().or_else(|| by_name.get(&old.info.name)) {
            Some(found) => wanted.push(Wanted { info: found.clone(), ..old }),
            None => warn(format!("{} was deleted before it could be saved", old.name)),
        }
    }
    Ok(wanted)
}
