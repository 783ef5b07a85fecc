//! A place of backups that are named by their time, as `backup --keep` makes it.

use std::io;
use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, ensure};

use super::index::{Holding, INDEX_FILE, Index, has_index, has_only_our_files};
use super::location::{Contents, Location};
use crate::output::warn;

/// An unfinished backup that is younger may still be running.
const LEFTOVER_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// A folder that has the name of a dated backup.
struct Dated {
    began: SystemTime,
    location: Location,
}

/// The place that `backup --keep` writes to, and prunes.
pub struct Rotation {
    place: Location,
    keep: NonZeroUsize,
    /// Those that were complete when this run began, newest first. Only these are pruned, or two
    /// runs at once could each remove the other's.
    earlier: Vec<(Location, Holding)>,
    /// The backups that this run has removed.
    pub removed: Vec<String>,
}

impl Rotation {
    pub fn new(place: Location, keep: NonZeroUsize) -> Self {
        Self { place, keep, earlier: Vec::new(), removed: Vec::new() }
    }

    /// Where the next backup goes. Leftovers go first, since they may take the room that it needs.
    pub async fn prepare_next(&mut self) -> Result<Location> {
        let place = self.place.clone();
        place.create()?;
        let contents = place.list().await?;
        ensure!(
            !has_index(&contents),
            "{place} is itself a backup: give --keep a place of its own"
        );
        for dated in newest_first(&place, &contents) {
            let location = dated.location.to_string();
            if let Err(error) = self.note_or_remove(dated).await
                && !is_gone(&error)
            {
                warn(format!("{location} is left alone: {error:#}"));
            }
        }
        Ok(place.child(&name_of(SystemTime::now())))
    }

    /// Removes each earlier backup for which there are `keep` newer ones that hold as much. That of
    /// this run counts as the newest, even if the clock has gone back.
    pub async fn prune(&mut self, latest_holds: Holding) -> Result<()> {
        let mut kept = vec![latest_holds];
        for (location, holding) in std::mem::take(&mut self.earlier) {
            let successors = kept.iter().filter(|newer| **newer >= holding).count();
            if successors < self.keep.get() {
                kept.push(holding);
            } else if let Err(error) = self.remove(&location).await
                && !is_gone(&error)
            {
                return Err(error);
            }
        }
        if kept.iter().any(|older| *older > latest_holds) {
            warn(format!(
                "the new backup has {}, so it replaces none that has more: check --server and \
                 --prefix, and whether the server has lost its data",
                latest_holds.as_str()
            ));
        }
        Ok(())
    }

    /// Notes a complete backup, and removes an unfinished one that is old.
    async fn note_or_remove(&mut self, Dated { began, location }: Dated) -> Result<()> {
        if has_index(&location.list().await?) {
            let holding = Index::read(&location).await?.holding();
            self.earlier.push((location, holding));
        } else if began.elapsed().is_ok_and(|age| age > LEFTOVER_AGE) {
            self.remove(&location).await?;
        }
        Ok(())
    }

    async fn remove(&mut self, backup: &Location) -> Result<()> {
        let contents = backup.list().await?;
        if !has_only_our_files(&contents) {
            warn(format!("{backup} is left alone: it has files that no backup wrote"));
            return Ok(());
        }
        let removal = async {
            // First, so that a backup that is half removed does not pass for a complete one.
            backup.remove_files(&[INDEX_FILE.into()]).await?;
            backup.remove_files(&contents.files).await?;
            backup.remove()
        };
        removal.await.with_context(|| format!("cannot remove {backup}"))?;
        self.removed.push(backup.to_string());
        Ok(())
    }
}

/// Another run has removed it meanwhile.
fn is_gone(error: &Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// The newest of the complete backups in `place` that hold the most, or `None` if `place` is itself
/// a backup.
pub async fn choose_to_restore(place: &Location) -> Result<Option<Location>> {
    let contents = place.list().await?;
    if has_index(&contents) {
        return Ok(None);
    }
    // Each holds more than the one before it.
    let mut candidates: Vec<(Location, Holding)> = Vec::new();
    for Dated { location, .. } in newest_first(place, &contents) {
        if !has_index(&location.list().await?) {
            continue;
        }
        let holding = Index::read(&location).await?.holding();
        if candidates.iter().all(|(_, newer)| *newer < holding) {
            candidates.push((location, holding));
        }
        if holding == Holding::Keys {
            break;
        }
    }
    let (chosen, _) = candidates.pop().with_context(|| {
        format!(
            "{place} has no {INDEX_FILE} and no dated backup with one: it is no backup, or an unfinished one"
        )
    })?;
    if let Some((newest, holding)) = candidates.first() {
        let holding = holding.as_str();
        warn(format!("the newest backup, {newest}, has {holding}, so an older one is used"));
    }
    Ok(Some(chosen))
}

fn newest_first(place: &Location, contents: &Contents) -> Vec<Dated> {
    let dated = |name: &String| Some(Dated { began: time_of(name)?, location: place.child(name) });
    let mut backups: Vec<_> = contents.folders.iter().filter_map(dated).collect();
    backups.sort_by_key(|backup| std::cmp::Reverse(backup.began));
    backups
}

/// Such as `2027-01-02T03-04-05.678Z`. Some file systems take no colon.
fn name_of(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string().replace(':', "-")
}

fn time_of(name: &str) -> Option<SystemTime> {
    let (date, time) = name.split_once('T')?;
    let time = humantime::parse_rfc3339(&format!("{date}T{}", time.replace('-', ":"))).ok()?;
    (name_of(time) == name).then_some(time)
}
