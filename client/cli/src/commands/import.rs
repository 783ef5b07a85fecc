//! `import`, from a file or from a live Redis.

use std::ffi::OsStr;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bloomsmith_client::{Client, FileFormat, ImportOptions, KeyBatch, KeyType, Spec, json};
use tokio::io::AsyncRead;

use super::redis::{RedisFilter, looks_like_url};
use crate::args::{Import, RedisArgs};
use crate::describe;
use crate::failure::WrongUsage;
use crate::input::{self, Source};
use crate::output::{report, warn};
use crate::progress::{Progress, with_spinner};

pub async fn run(client: &Client, mut args: Import, timeout: Duration) -> Result<()> {
    if args.redis.url.is_some() {
        args.format = FileFormat::RedisBloom;
    }
    args.key_type = key_type(client, &args).await?;
    let expected = expected_keys(&args).await?;
    let Upload { reader, label, progress } = Upload::open(&args, timeout).await?;
    let reader = progress.bar.wrap_async_read(reader);
    let imported = client.import_expecting(&args.name, reader, options(&args), expected).await;
    drop(progress);
    let info = imported
        .map_err(|error| match error.io_error() {
            Some(cause) => anyhow!("{cause}"),
            None => error.into(),
        })
        .with_context(|| format!("cannot import {label}"))?;

    if let Some(flag) = unchecked_guess(&args) {
        warn(format!(
            "with a wrong {flag} none of the file's keys is found, and nothing checked it; give \
             --expect with a key that the file has"
        ));
    }
    if info.over_capacity {
        warn(describe::over_capacity(
            &info.name,
            info.estimated_fp_rate,
            describe::base_count(&info),
        ));
    }
    let done = match (args.merge, &args.redis.url) {
        (false, _) => "imported",
        (true, None) => "merged the file into",
        (true, Some(_)) => "merged Redis's filter into",
    };
    let fullness = describe::fullness(info.estimated_count, info.estimated_fp_rate);
    let bases = describe::with_bases(describe::base_count(&info));
    report(args.json, json::filter(&info), format!("{done} {}: {fullness}{bases}", info.name))
}

/// In a merge, only the target's type can be right.
async fn key_type(client: &Client, args: &Import) -> Result<Option<KeyType>> {
    let takes_one = matches!(args.format, FileFormat::RedisBloom | FileFormat::Spark);
    if args.merge && takes_one && args.key_type.is_none() {
        return Ok(client.filter(&args.name).info().await?.spec.key_type);
    }
    Ok(args.key_type)
}

async fn expected_keys(args: &Import) -> Result<KeyBatch> {
    if args.expect.is_empty() {
        return Ok(KeyBatch::new());
    }
    ensure!(
        args.format != FileFormat::Native,
        WrongUsage("--expect is for other formats: a native file records its type of key".into())
    );
    let mut spec = Spec::capacity(1);
    spec.key_type = args.key_type;
    spec.funnel = args.funnel;
    let keys = input::parse_arguments(args.expect.clone(), args.hex, &spec).await;
    Ok(keys.map_err(|fault| WrongUsage(format!("--expect: {fault}")))?)
}

/// The flag that says what the file does not, unless a key has confirmed it.
fn unchecked_guess(args: &Import) -> Option<&'static str> {
    match args.format {
        _ if !args.expect.is_empty() => None,
        FileFormat::Guava => Some("--funnel"),
        FileFormat::Spark => Some("--key-type"),
        _ => None,
    }
}

fn options(args: &Import) -> ImportOptions {
    let mut options = ImportOptions::default().format(args.format).policy(args.policy.to_policy());
    if let Some(funnel) = args.funnel {
        options = options.funnel(funnel);
    }
    if let Some(key_type) = args.key_type {
        options = options.key_type(key_type);
    }
    if let Some(capacity) = args.capacity {
        options = options.capacity(capacity);
    }
    if let Some(rate) = args.fp_rate {
        options = options.fp_rate(rate);
    }
    if args.stack {
        options = options.stack();
    }
    if args.merge {
        options = options.merge();
    }
    if args.force {
        options = options.force();
    }
    options
}

/// The file that is sent, wherever it comes from.
struct Upload {
    reader: Pin<Box<dyn AsyncRead>>,
    label: String,
    progress: Progress,
}

impl Upload {
    async fn open(args: &Import, timeout: Duration) -> Result<Self> {
        let RedisArgs { url, key, ca } = &args.redis;
        if let Some(url) = url {
            let key = key.as_deref().unwrap_or(OsStr::new(&args.name));
            let filter = RedisFilter::new(url, ca.as_deref(), key)?;
            let label = filter.label.clone();
            let opened = with_spinner(filter.open(timeout)).await;
            let (reader, bytes) = opened.with_context(|| format!("cannot import {label}"))?;
            let progress = Progress::bytes(Some(bytes));
            return Ok(Self { reader: Box::pin(reader), label, progress });
        }
        let path = args.file.as_deref().context("give a file, or --redis")?;
        // The error for a missing file would repeat its password.
        ensure!(
            !looks_like_url(&path.to_string_lossy()),
            WrongUsage("that is no file: put --redis before the URL of a Redis server".into())
        );
        let source = Source::open(path)?;
        let progress = source.progress();
        let reader = Box::pin(tokio::fs::File::from_std(source.file));
        Ok(Self { reader, label: source.label, progress })
    }
}
