//! `search`.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use bloomsmith_client::{Client, ErrorKind, Found, Spec};
use futures_util::{StreamExt, stream};
use indicatif::HumanCount;

use super::answers::AnswerPrinter;
use super::templates::covering;
use crate::args::Search;
use crate::describe;
use crate::input::{Batch, Input};
use crate::output::{note, warn};

/// The SDK makes several calls for each, so a few hide the time that printing takes.
const MAX_BATCHES_IN_FLIGHT: u32 = 4;

/// A batch's answer may name every filter for every key, so more filters get fewer batches.
const MAX_FILTERS_IN_FLIGHT: u32 = 1000;

pub async fn run(client: &Client, args: Search) -> Result<()> {
    let search = Arc::new(selection(&args));
    let Search { names, prefix, keys, only, expect, summary, .. } = args;
    let keys = keys.into_keys()?;
    let selected = check_selection(client, &search, prefix.as_deref()).await?;
    let spec = match &prefix {
        Some(prefix) => spec_under(client, prefix, &selected).await?,
        None => spec_among(client, &names, &selected).await?,
    };
    // With nothing to ask, any key will do.
    let mut input = Input::start(keys, &spec.unwrap_or(Spec::capacity(1)), true)?;

    let in_flight = MAX_FILTERS_IN_FLIGHT / selected.filter_count.max(1);
    let in_flight = in_flight.clamp(1, MAX_BATCHES_IN_FLIGHT) as usize;
    let batches = stream::poll_fn(|cx| input.batches.poll_recv(cx));
    // As tasks, they do not run into their timeout while the output is blocked.
    let calls = batches.map(|batch| tokio::spawn(ask(client.clone(), Arc::clone(&search), batch)));
    let mut replies = calls.buffered(in_flight);
    let mut printer = AnswerPrinter::new(only, expect);
    let mut tally = Tally { key_count: 0, maybe_count: 0, latest: selected };
    while let Some(reply) = replies.next().await {
        let (Batch { keys, texts }, found) = reply?.map_err(|error| {
            anyhow!("{error} ({} looked up before that)", describe::keys(tally.key_count))
        })?;
        printer.print_found(&keys, &texts, &found)?;
        tally.record(found);
    }
    drop(replies);
    input.finish(tally.key_count, "looked up")?;
    if summary {
        note(tally.summary());
    }
    printer.finish()
}

fn selection(args: &Search) -> bloomsmith_client::Search {
    let mut search = match &args.prefix {
        Some(prefix) => bloomsmith_client::Search::prefix(prefix),
        None => bloomsmith_client::Search::names(&args.names),
    };
    if args.any || args.only.is_some() {
        search = search.any_only();
    }
    if args.allow_missing {
        search = search.allow_missing();
    }
    search
}

/// Searches for no key, so that a wrong name is an error before any input has come.
async fn check_selection(
    client: &Client,
    search: &bloomsmith_client::Search,
    prefix: Option<&str>,
) -> Result<Found> {
    let selected = client.search(search, [""; 0]).await;
    let has_none = match &selected {
        Ok(found) => found.filter_count == 0,
        Err(error) => error.kind() == ErrorKind::FilterNotFound,
    };
    if has_none && let Some(mistake) = prefix.and_then(describe::prefix_is_no_pattern) {
        warn(mistake);
    }
    Ok(selected?)
}

/// Any one spec tells how keys are written, since all must take the same type.
async fn spec_under(client: &Client, prefix: &str, selected: &Found) -> Result<Option<Spec>> {
    if selected.filter_count > 0 {
        return Ok(client.list(prefix).await?.first().map(|info| info.spec));
    }
    let templates = client.list_templates(prefix).await?;
    let template = covering(&templates, prefix).or(templates.first().map(|info| &info.template));
    Ok(template.map(|template| template.spec))
}

async fn spec_among(client: &Client, names: &[String], selected: &Found) -> Result<Option<Spec>> {
    for name in names.iter().filter(|&name| !selected.missing.contains(name)) {
        match client.filter(name).info().await {
            // It has just expired.
            Err(error) if error.kind() == ErrorKind::FilterNotFound => {}
            info => return Ok(Some(info?.spec)),
        }
    }
    let templates = client.list_templates("").await?;
    Ok(names.iter().find_map(|name| covering(&templates, name)).map(|template| template.spec))
}

async fn ask(
    client: Client,
    search: Arc<bloomsmith_client::Search>,
    batch: Batch,
) -> bloomsmith_client::Result<(Batch, Found)> {
    let keys: Vec<_> = batch.keys.iter().collect();
    let found = client.search(&search, keys).await?;
    Ok((batch, found))
}

struct Tally {
    key_count: u64,
    maybe_count: u64,
    /// Filters may come and go while the input lasts.
    latest: Found,
}

impl Tally {
    fn record(&mut self, found: Found) {
        self.key_count += found.maybe.len() as u64;
        self.maybe_count += found.maybe.iter().filter(|&&maybe| maybe).count() as u64;
        self.latest = found;
    }

    fn summary(&self) -> String {
        let Found { filter_count, estimated_fp_rate, missing, .. } = &self.latest;
        let mut text = format!(
            "searched {} for {}: {} maybe, combined false-positive rate {}",
            describe::filters(*filter_count as usize),
            describe::keys(self.key_count),
            HumanCount(self.maybe_count),
            describe::rate(*estimated_fp_rate),
        );
        if !missing.is_empty() {
            let names: Vec<_> = missing.iter().map(String::as_str).collect();
            text += &format!("; missing: {}", names.join(" "));
        }
        text
    }
}
