//! `add`, `contains` and `dedup`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::iter;

use anyhow::{Result, bail};
use bloomsmith_client::{Added, BulkSummary, Client, ErrorKind, Filter, KeyBatch, Reply, Spec};
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use indicatif::{HumanCount, ProgressBar};
use serde_json::json;

use super::answers::AnswerPrinter;
use super::templates::covering;
use crate::args::{Add, Contains, Dedup};
use crate::describe;
use crate::input::{Batch, Input, Keys, Texts};
use crate::output::{self, KeyPrinter};

pub async fn add(client: &Client, Add { target, keys }: Add) -> Result<()> {
    let filter = client.filter(&target.name);
    let keys = keys.into_keys()?;
    let Target { spec, base_count } = Target::look_up(client, &filter).await?;
    let mut tally = AddTally::new(base_count);
    KeyStreamJob { filter: &filter, spec, keys, prints_keys: false, adds: true }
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
    let keys = keys.into_keys()?;
    let Target { spec, .. } = Target::look_up(client, &filter).await?;
    let mut printer = AnswerPrinter::new(only, expect);
    KeyStreamJob { filter: &filter, spec, keys, prints_keys: true, adds: false }
        .run(contains_batches, |reply, texts, _| {
            printer.print(reply.batch(), texts, reply.answers())
        })
        .await?;
    printer.finish()
}

pub async fn dedup(client: &Client, Dedup { name, files, .. }: Dedup) -> Result<()> {
    let filter = client.filter(name);
    let mut printer = KeyPrinter::new();
    let Target { spec, base_count } = Target::look_up(client, &filter).await?;
    let mut tally = AddTally::new(base_count);
    KeyStreamJob { filter: &filter, spec, keys: files.into_keys(), prints_keys: true, adds: true }
        .run(add_batches, |reply, texts, bar| {
            if reply.is_uncertain() && !tally.summary.uncertain {
                bar.suspend(|| {
                    output::warn(
                        "some keys had to be sent again, so some lines printed may not be new",
                    )
                });
            }
            tally.record(&filter, reply, bar);
            print_unseen(&mut printer, reply.batch(), texts, reply.answers())
        })
        .await
}

fn print_unseen(
    printer: &mut KeyPrinter,
    keys: &KeyBatch,
    texts: &Texts,
    answers: impl Iterator<Item = Added>,
) -> Result<()> {
    if let Some(header) = &texts.header {
        printer.line("", header);
    }
    for (text, added) in texts.of(keys).zip(answers) {
        if !added.is_seen() {
            printer.line("", text);
        }
    }
    printer.flush()
}

/// Their keys may be in the filter, so no later run would print them.
fn print_in_doubt(batches: VecDeque<Batch>, bar: &ProgressBar) -> Result<()> {
    let count = describe::keys(batches.iter().map(|batch| batch.keys.len() as u64).sum());
    bar.suspend(|| {
        output::warn(format!("{count} got no answer, so the last lines printed may not be new"))
    });
    let mut printer = KeyPrinter::new();
    batches.iter().try_for_each(|Batch { keys, texts }| {
        print_unseen(&mut printer, keys, texts, iter::repeat(Added::Unknown))
    })
}

/// Sums up adds, and warns at the first sign that the filter is over capacity.
struct AddTally {
    summary: BulkSummary,
    base_count: usize,
}

impl AddTally {
    fn new(base_count: usize) -> Self {
        Self { summary: BulkSummary::default(), base_count }
    }

    fn record(&mut self, filter: &Filter, reply: &Reply<Added>, bar: &ProgressBar) {
        if self.summary.over_capacity.is_none()
            && let Some(rate) = reply.over_capacity()
        {
            let warning = describe::over_capacity(filter.name(), rate, self.base_count);
            bar.suspend(|| output::warn(warning));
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

/// What a command must know of its filter before it reads a key.
struct Target {
    /// The filter's, or the one that a template would make it with.
    spec: Spec,
    base_count: usize,
}

impl Target {
    async fn look_up(client: &Client, filter: &Filter) -> Result<Self> {
        let not_found = match filter.info().await {
            Ok(info) => {
                return Ok(Self { base_count: describe::base_count(&info), spec: info.spec });
            }
            Err(error) if error.kind() == ErrorKind::FilterNotFound => error,
            Err(error) => return Err(error.into()),
        };
        let templates = client.list_templates(filter.name()).await?;
        let template = covering(&templates, filter.name()).ok_or(not_found)?;
        Ok(Self { spec: template.spec, base_count: 0 })
    }
}

/// Streams keys through a filter.
struct KeyStreamJob<'a> {
    filter: &'a Filter,
    spec: Spec,
    keys: Keys,
    prints_keys: bool,
    adds: bool,
}

impl KeyStreamJob<'_> {
    /// A fault in the input is reported only after every key before it has been answered.
    async fn run<A: bloomsmith_client::Answer>(
        self,
        call: impl for<'a> FnOnce(&Filter, Batches<'a>) -> Replies<'a, A>,
        mut on_reply: impl FnMut(&Reply<A>, &Texts, &ProgressBar) -> Result<()>,
    ) -> Result<()> {
        let mut input = Input::start(self.keys, &self.spec, self.prints_keys)?;

        // What is printed of the batches that were sent. Replies come in the same order.
        let prints_adds = self.adds && self.prints_keys;
        let unanswered = RefCell::new(VecDeque::new());
        let batches = stream::poll_fn(|cx| input.batches.poll_recv(cx));
        let batches = batches.map(|Batch { keys, texts }| {
            let kept = if prints_adds { keys.clone() } else { KeyBatch::new() };
            unanswered.borrow_mut().push_back(Batch { keys: kept, texts });
            keys
        });
        let mut replies = call(self.filter, batches.boxed_local());
        let mut answered = 0;
        let done = if self.adds { "added" } else { "looked up" };
        while let Some(reply) = replies.next().await {
            let reply = match reply {
                Ok(reply) => reply,
                Err(error) => {
                    let mut progress = format!("{} {done} before that", describe::keys(answered));
                    if self.adds && error.is_uncertain() {
                        progress += ", and later ones may have been";
                        if prints_adds {
                            print_in_doubt(unanswered.take(), &input.progress.bar)?;
                        }
                    }
                    bail!("{error} ({progress})");
                }
            };
            let texts = unanswered.borrow_mut().pop_front().map(|it| it.texts).unwrap_or_default();
            on_reply(&reply, &texts, &input.progress.bar)?;
            answered += reply.batch().len() as u64;
        }
        drop(replies);
        input.finish(answered, done)
    }
}
