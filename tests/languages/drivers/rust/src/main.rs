//! Does each line of standard input through the SDK, as tests/languages/README.md describes.
//! The SDK reads no variables and has no deadline for one call, so those come from the binding.

mod load;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bloomsmith_binding::{Error, Result, builder, within};
use bloomsmith_client::{
    Added, Client, Consistency, ErrorKind, Filter, Key, KeyType, KeyWriter, MergeFrom, Search, Spec,
};
use futures_util::future::join_all;
use futures_util::{Stream, TryStreamExt, stream};
use serde_json::{Value, json};

use load::Load;

#[derive(Default)]
struct Driver {
    client: Option<Client>,
    produced: Arc<AtomicU64>,
    load: Option<Load>,
}

struct JsonKey<'a>(&'a Value);

#[tokio::main]
async fn main() -> io::Result<()> {
    let mut driver = Driver::default();
    for line in io::stdin().lines() {
        let command = serde_json::from_str(&line?)?;
        println!("{}", reply(driver.run(&command).await));
    }
    Ok(())
}

impl Driver {
    async fn run(&mut self, command: &Value) -> Result<Value> {
        let action = text(&command["do"]);
        if action == "connect" {
            let arguments = json!({ "server": command["server"], "retries": command["retries"] });
            self.client = Some(builder(&arguments.to_string())?.connect().await?);
            return Ok(Value::Null);
        }
        let client = self.client.as_ref().ok_or_else(|| mistake("not connected"))?;
        let filter = client.filter(text(&command["name"]));
        let keys = list(&command["keys"]).iter().map(JsonKey);
        Ok(match action {
            "add" | "contains" | "search" => one_key(client, command).await?,
            "search_all" => search_all(client, command).await?,
            "together" => {
                let calls = list(&command["calls"]).iter().map(|call| one_key(client, call));
                join_all(calls).await.into_iter().map(reply).collect()
            }
            "add_all" => {
                String::from_iter(filter.add_all(keys).await?.into_iter().map(added)).into()
            }
            "contains_all" => {
                String::from_iter(filter.contains_all(keys).await?.into_iter().map(found)).into()
            }
            "bulk_add" => {
                let summary = filter.bulk_add(self.counted_keys(command)).await?;
                json!({
                    "key_count": summary.key_count,
                    "new_count": summary.new_count,
                    "uncertain": summary.uncertain,
                })
            }
            "add_stream" => {
                let answers = filter.add_stream(stream::iter(self.counted_keys(command)));
                spell(command, answers, added).await?
            }
            "contains_stream" => {
                let answers = filter.contains_stream(stream::iter(self.counted_keys(command)));
                spell(command, answers, found).await?
            }
            "produced" => self.produced.load(Relaxed).into(),
            "start_load" => {
                let callers = number(&command["callers"]);
                self.load = Some(Load::start(&filter, text(&command["prefix"]), callers));
                Value::Null
            }
            "stop_load" => self.load.take().ok_or_else(|| mistake("no load"))?.stop().await,
            _ => lifecycle(client, &filter, command).await?,
        })
    }

    fn counted_keys(&self, command: &Value) -> impl Iterator<Item = String> + use<> {
        let produced = Arc::clone(&self.produced);
        produced.store(0, Relaxed);
        bulk_keys(command).inspect(move |_| {
            produced.fetch_add(1, Relaxed);
        })
    }
}

async fn lifecycle(client: &Client, filter: &Filter, command: &Value) -> Result<Value> {
    Ok(match text(&command["do"]) {
        "create" => {
            let mut spec = Spec::capacity(number(&command["capacity"]));
            spec.fp_rate = command["fp_rate"].as_f64();
            spec.key_type = (command["key_type"] == "int64").then_some(KeyType::Int64);
            spec.window = milliseconds(&command["window_ms"]);
            filter.create(spec).await.map(|_| Value::Null)?
        }
        "info" => {
            let info = filter.info().await?;
            json!({
                "name": info.name,
                "uid": info.uid,
                "part_count": info.part_count,
                "capacity": info.spec.capacity,
                "estimated_count": info.estimated_count,
            })
        }
        "list" => {
            client.list(text(&command["prefix"])).await?.into_iter().map(|it| it.name).collect()
        }
        "clear" => filter.clear().await.map(|_| Value::Null)?,
        "delete" => filter.delete().await?.into(),
        "rename" if command["replace"] == true => {
            filter.rename_replacing(text(&command["new_name"])).await.map(|_| Value::Null)?
        }
        "rename" => filter.rename(text(&command["new_name"])).await.map(|_| Value::Null)?,
        "merge" => {
            let mut from = MergeFrom::new(text(&command["source"]));
            if let Some(peer) = command["peer"].as_str() {
                from = from.peer(peer);
            }
            filter.merge(from).await?.estimated_count.into()
        }
        other => return Err(mistake(other)),
    })
}

async fn one_key(client: &Client, command: &Value) -> Result<Value> {
    let level = if command["local"] == true { Consistency::Local } else { client.consistency() };
    let client = client.with_consistency(level);
    let filter = client.filter(text(&command["name"]));
    let key = JsonKey(&command["key"]);
    let call = within(milliseconds(&command["timeout_ms"]), async {
        let answer = match text(&command["do"]) {
            "add" => added(filter.add(key).await?),
            "search" => {
                let result = client.search(&search_of(command), [key]).await?;
                return Ok(json!(result.filters_by_key().first()));
            }
            _ => found(filter.contains(key).await?),
        };
        Ok(answer.to_string().into())
    });
    let Some(patience) = milliseconds(&command["cancel_after_ms"]) else { return call.await };
    let cancelled = |_| Error { kind: "cancelled", ..mistake("the future was dropped") };
    tokio::time::timeout(patience, call).await.map_err(cancelled)?
}

async fn search_all(client: &Client, command: &Value) -> Result<Value> {
    let keys = list(&command["keys"]).iter().map(JsonKey);
    let result = client.search(&search_of(command), keys).await?;
    let has_no_names = command["any_only"] == true && result.matches.is_empty();
    Ok(json!({
        "maybe": String::from_iter(result.maybe.iter().copied().map(found)),
        "filters": if has_no_names { Vec::new() } else { result.filters_by_key() },
        "missing": result.missing,
        "filter_count": result.filter_count,
        "estimated_fp_rate": result.estimated_fp_rate,
    }))
}

fn search_of(command: &Value) -> Search {
    let mut search = match command["prefix"].as_str() {
        Some(prefix) => Search::prefix(prefix),
        None => Search::names(list(&command["names"]).iter().map(text)),
    };
    if command["any_only"] == true {
        search = search.any_only();
    }
    if command["allow_missing"] == true {
        search = search.allow_missing();
    }
    search
}

fn bulk_keys(command: &Value) -> impl Iterator<Item = String> + use<> {
    let modulo = number(&command["modulo"]).max(1);
    let width = number(&command["width"]) as usize;
    (0..number(&command["count"])).map(move |index| {
        let digits = (index % modulo).to_string();
        "0".repeat(width.saturating_sub(digits.len())) + &digits
    })
}

async fn spell<A>(
    command: &Value,
    mut answers: impl Stream<Item = bloomsmith_client::Result<(String, A)>> + Unpin,
    letter: fn(A) -> char,
) -> Result<Value> {
    let mut expected = bulk_keys(command);
    let mut letters = String::new();
    while let Some((key, answer)) = answers.try_next().await? {
        if expected.next() != Some(key) {
            return Err(mistake("an answer came with another's key"));
        }
        letters.push(letter(answer));
    }
    Ok(letters.into())
}

impl Key for JsonKey<'_> {
    fn write_key(&self, out: KeyWriter<'_>) {
        if let Some(hex) = self.0["hex"].as_str() {
            let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
            out.bytes(&Vec::from_iter((0..hex.len()).step_by(2).filter_map(byte)));
        } else if let Ok(int) = text(&self.0["int"]).parse::<i64>() {
            int.write_key(out);
        } else if let Ok(int) = text(&self.0["int"]).parse::<u64>() {
            int.write_key(out);
        } else if let Some(parts) = self.0["parts"].as_array() {
            out.parts(parts.iter().map(JsonKey));
        } else {
            text(&self.0["text"]).write_key(out);
        }
    }
}

fn reply(outcome: Result<Value>) -> Value {
    match outcome {
        Ok(value) => json!({ "ok": value }),
        Err(Error { kind, message, is_retryable, is_uncertain }) => json!({
            "error": kind,
            "message": message,
            "retryable": is_retryable,
            "uncertain": is_uncertain,
        }),
    }
}

fn added(added: Added) -> char {
    match added {
        Added::New => 'n',
        Added::Seen => 's',
        Added::Unknown => 'u',
    }
}

fn found(is_found: bool) -> char {
    if is_found { 'y' } else { '-' }
}

fn mistake(what: &str) -> Error {
    Error::refusal(ErrorKind::Unexpected, format!("in the driver: {what}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn milliseconds(value: &Value) -> Option<Duration> {
    value.as_u64().map(Duration::from_millis)
}
