//! `add`, `contains` and `dedup`.

use std::cell::RefCell;
use std::collections::VecDeque;

use anyhow::{Result, anyhow};
use bloomsmith_client::{Added, BulkSummary, Client, ErrorKind, Filter, KeyBatch, Reply, Spec};
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use indicatif::{HumanCount, ProgressBar};
use serde_json::json;

use super::answers::AnswerPrinter;
use crate::args::{Add, Contains, Dedup};
use crate::describe;
use crate::input::{Batch, Input, Keys, Texts};
use crate::output::{self, KeyPrinter};

pub async fn add(client: &Client, Add { target, keys }: Add) -> Result<()> {
    let filter = client.filter(&target.name);
    let mut tally = AddTally::default();
    KeyStreamJob {
        client,
        filter: &filter,
        keys: keys.into_keys()?,
        prints_keys: false,
        adds: true,
    }
    .run(add_batches, |reply, _, bar| {
        tally.record(&filter, reply, bar);
        Ok(())
    })
    .await?;

    let BulkSummary { key_count, new_count, uncertain, over_capacity, .. } = tally.summary;
    let json = json!({
        "name": target.name,
        "key_count": key_count,
        "new_count": new_count,
        "uncertain": uncertain,
        "over_capacity": over_capacity.is_some(),
    });
    let keys = describe::keys(key_count);
    let new = HumanCount(new_count);
    let at_least = if uncertain { "at least " } else { "" };
    output::report(
        target.json,
        json,
        format!("added {keys} to {}: {at_least}{new} new", target.name),
    )
}

pub async fn contains(client: &Client, args: Contains) -> Result<()> {
    let Contains { name, keys, only, expect, .. } = args;
    let filter = client.filter(name);
    let mut printer = AnswerPrinter::new(only, expect);
    KeyStreamJob {
        client,
        filter: &filter,
        keys: keys.into_keys()?,
        prints_keys: true,
        adds: false,
    }
    .run(contains_batches, |reply, texts, _| printer.print(reply.batch(), texts, reply.answers()))
    .await?;
    printer.finish()
}

pub async fn dedup(client: &Client, Dedup { name, files, .. }: Dedup) -> Result<()> {
    let filter = client.filter(name);
    let mut printer = KeyPrinter::new();
    let mut tally = AddTally::default();
    KeyStreamJob { client, filter: &filter, keys: files.into_keys(), prints_keys: true, adds: true }
        .run(add_batches, |reply, texts, bar| {
            if reply.is_uncertain() && !tally.summary.uncertain {
                bar.suspend(|| {
                    output::warn(
                        "some keys had to be sent again, so some lines printed may not be new",
                    )
                });
            }
            tally.record(&filter, reply, bar);
            if let Some(header) = &texts.header {
                printer.line("", header);
            }
            for (text, added) in texts.of(reply.batch()).zip(reply.answers()) {
                if !added.is_seen() {
                    printer.line("", text);
                }
            }
            printer.flush()
        })
        .await
}

/// Sums up adds, and warns at the first sign that the filter is over capacity.
#[derive(Default)]
struct AddTally {
    summary: BulkSummary,
}

impl AddTally {
    fn record(&mut self, filter: &Filter, reply: &Reply<Added>, bar: &ProgressBar) {
        if self.summary.over_capacity.is_none()
            && let Some(rate) = reply.over_capacity()
        {
            bar.suspend(|| output::warn(describe::over_capacity(filter.name(), rate)));
        }
        self.summary.record(reply);
    }
}

type Batches<'a> = LocalBoxStream<'a, KeyBatch>;
type Replies<'a, A> = LocalBoxStream<'a, bloomsmith_client::Result<Reply<A>>>;

fn add_batches<'a>(filter: &Filter, batches: Batches<'a>) -> Replies<'a, Added> {
    filter.add_batches(batches).boxed_local()
}

fn contains_batches<'a>(filter: &Filter, batches: Batches<'a>) -> Replies<'a, bool> {
    filter.contains_batches(batches).boxed_local()
}

/// Streams keys through a filter.
struct KeyStreamJob<'a> {
    client: &'a Client,
    filter: &'a Filter,
    keys: Keys,
    prints_keys: bool,
    adds: bool,
}

impl KeyStreamJob<'_> {
    /// The filter's spec, or the one that a template would make it with.
    async fn spec(&self) -> Result<Spec> {
        let not_found = match self.filter.info().await {
            Err(error) if error.kind() == ErrorKind::FilterNotFound => error,
            info => return Ok(info?.spec),
        };
        let name = self.filter.name();
        let listed = self.client.list_templates(name).await?.into_iter().map(|info| info.template);
        let covering = listed.filter(|template| name.starts_with(&template.prefix));
        Ok(covering.max_by_key(|template| template.prefix.len()).ok_or(not_found)?.spec)
    }

    /// A fault in the input is reported only after every key before it has been answered.
    async fn run<A: bloomsmith_client::Answer>(
        self,
        call: impl for<'a> FnOnce(&Filter, Batches<'a>) -> Replies<'a, A>,
        mut on_reply: impl FnMut(&Reply<A>, &Texts, &ProgressBar) -> Result<()>,
    ) -> Result<()> {
        let spec = self.spec().await?;
        let mut input = Input::start(self.keys, &spec, self.prints_keys)?;

        // The texts of the batches that were sent. Replies come in the same order.
        let unanswered = RefCell::new(VecDeque::new());
        let batches = stream::poll_fn(|cx| input.batches.poll_recv(cx));
        let batches = batches.map(|Batch { keys, texts }| {
            unanswered.borrow_mut().push_back(texts);
            keys
        });
        let mut replies = call(self.filter, batches.boxed_local());
        let mut answered = 0;
        let done = if self.adds { "added" } else { "looked up" };
        while let Some(reply) = replies.next().await {
            let reply = reply.map_err(|error| {
                let in_doubt = if self.adds && error.is_uncertain() {
                    ", and later ones may have been"
                } else {
                    ""
                };
                anyhow!("{error} ({} {done} before that{in_doubt})", describe::keys(answered))
            })?;
            let texts = unanswered.borrow_mut().pop_front().unwrap_or_default();
            on_reply(&reply, &texts, &input.progress.bar)?;
            answered += reply.batch().len() as u64;
        }
        drop(replies);
        input.finish(answered, done)
    }
}
