//! What needs no server: `create --dry-run`, `info --offline` and `contains --offline`.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bloomsmith_client::{Digest, FilterInfo, KeyRef, Spec, json};
use bloomsmith_filter::{FileReader, Filter, Key, Resources, Size, WhenFull};
use bloomsmith_proto::convert;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::answers::AnswerPrinter;
use crate::args::{Contains, Create, Info, Offline};
use crate::describe;
use crate::failure::WrongUsage;
use crate::input::{Batch, Input, Source};
use crate::output::{printable, report};

pub fn size(Create { target, spec, .. }: Create) -> Result<()> {
    let spec = convert::spec(spec.to_spec().into()).map_err(WrongUsage)?;
    let filter = Filter::unallocated(spec, &Resources::with_clock(SystemTime::now))?;
    let bytes = |bytes: u128| u64::try_from(bytes).ok().context("it would take over 16 EiB");
    let size_bytes = bytes(filter.growth().bytes_at_capacity())?;
    let mut text = format!("{} would take {}", printable(&target.name), ByteSize(size_bytes));
    let mut json = json!({
        "name": target.name,
        "dry_run": true,
        "spec": json::spec(&convert::filter_spec(&spec).into()),
        "size_bytes": size_bytes,
        "burst_bytes": null,
        "first_growth_bytes": null,
    });
    if let (Some(_), Size::Capacity { capacity, .. }) = (spec.window, spec.size) {
        let burst = filter.growth().bytes_after_keys(capacity);
        text += " with its keys spread over the window";
        text += &format!(", and {} if they all come at once", ByteSize(burst));
        json["burst_bytes"] = burst.into();
    } else if spec.when_full == WhenFull::Grow {
        let growth = bytes(spec.geometry(1)?.bytes())?;
        text += &format!(", and {} more once it is past its capacity", ByteSize(growth));
        json["first_growth_bytes"] = growth.into();
    }
    report(target.json, json, text)
}

pub fn info(Info { target, offline }: Info) -> Result<()> {
    let filter = read(&target.name, &offline)?;
    let described = convert::filter_info(
        filter.spec(),
        filter.size_bytes(),
        filter.load(),
        &filter.layers(),
        &filter.bases(),
    );
    let mut info = FilterInfo::try_from(described)?;
    info.name = printable(&target.name);
    info.digest = Some(Digest(filter.digest()));
    let mut json = json::filter(&info);
    json["name"] = target.name.into();
    json["uid"] = Value::Null;
    report(target.json, json, describe::details(&info))
}

pub async fn contains(args: Contains) -> Result<()> {
    let Contains { name, keys, only, expect, offline } = args;
    let keys = keys.into_keys()?;
    let filter = read(&name, &offline)?;
    let spec: Spec = convert::filter_spec(filter.spec()).into();
    let mut input = Input::start(keys, &spec, true)?;
    let mut printer = AnswerPrinter::new(only, expect);
    let mut key_count = 0;
    while let Some(Batch { keys, texts }) = input.batches.recv().await {
        let answers = filter.contains_all(keys.iter().map(|key| match key {
            KeyRef::Bytes(bytes) => Key::Bytes(bytes),
            KeyRef::Int(int) => Key::Int(int),
        }))?;
        printer.print(&keys, &texts, answers.into_iter())?;
        key_count += keys.len() as u64;
    }
    input.finish(key_count, "looked up")?;
    printer.finish()
}

/// Verifies the whole file. A window's keys expire by this machine's clock.
fn read(path: &str, offline: &Offline) -> Result<Filter> {
    let funnel = offline.funnel.map(Into::into).unwrap_or_default();
    let format = offline.format.map(Into::into).unwrap_or_default();
    let key_type = offline.key_type.map(Into::into).unwrap_or_default();
    let origin = convert::origin(format, funnel, key_type).map_err(WrongUsage)?;
    let Source { file, label } = Source::open(Path::new(path))?;
    let is_file = path != "-" && file.metadata()?.is_file();
    ensure!(is_file, "cannot read {label}: --offline needs a file, not a pipe");
    let resources = Resources::with_clock(SystemTime::now);
    let filter = FileReader::open(file, origin).and_then(|mut file| file.to_filter(&resources));
    let is_packed = path.ends_with(".gz") || path.ends_with(".zst");
    let hint = if is_packed { " (if it is compressed, unpack it first)" } else { "" };
    filter.with_context(|| format!("cannot read {label}{hint}"))
}
