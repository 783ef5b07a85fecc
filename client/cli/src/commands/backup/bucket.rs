//! Backups in S3, or in a store that speaks its protocol.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ClientOptions, GetResult, ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;

use super::bucket_error::shorten;

/// The library counts the time of an upload as silence, so a part must have time to be sent.
const SHORTEST_WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// A write that is given up costs the whole backup, so it outlasts a brief outage of the store.
const WRITE_RETRY_TIME: Duration = Duration::from_secs(180);

/// Of one file. Each takes 10 MiB of memory.
const PARTS_AT_ONCE: usize = 2;

/// The objects under one prefix of a bucket.
#[derive(Clone)]
pub struct Bucket {
    reads: Arc<dyn ObjectStore>,
    /// The same store, with more patience.
    writes: Arc<dyn ObjectStore>,
    name: String,
    prefix: Path,
}

impl Bucket {
    /// `address` is `BUCKET` or `BUCKET/PREFIX`. Makes no request.
    pub fn new(address: &str, timeout: Duration) -> Result<Self> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        ensure!(
            is_plain_name(name),
            "expected s3://BUCKET/PREFIX, but {name:?} is no bucket's name"
        );
        let prefix = Path::parse(prefix)?;
        let reads = open_store(name, timeout, timeout)?;
        let writes = open_store(name, timeout.max(SHORTEST_WRITE_TIMEOUT), WRITE_RETRY_TIME)?;
        Ok(Self { reads, writes, name: name.to_owned(), prefix })
    }

    pub fn url(&self) -> String {
        format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/').to_owned()
    }

    pub fn child(&self, name: &str) -> Self {
        Self { prefix: self.path(name), ..self.clone() }
    }

    /// The names of the files, and of the folders.
    pub async fn list(&self) -> Result<(Vec<String>, Vec<String>)> {
        let listing = self.reads.list_with_delimiter(Some(&self.prefix)).await.map_err(shorten)?;
        let name = |path: &Path| path.filename().map(str::to_owned);
        // Some tools stand for a folder by an empty object of its name.
        let objects = listing.objects.iter().map(|object| &object.location);
        let files = objects.filter(|path| **path != self.prefix).filter_map(name).collect();
        let folders = listing.common_prefixes.iter().filter_map(name).collect();
        Ok((files, folders))
    }

    pub async fn get(&self, name: &str) -> Result<GetResult> {
        self.reads.get(&self.path(name)).await.map_err(shorten)
    }

    pub async fn put(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        self.writes.put(&self.path(name), contents.into()).await.map_err(shorten)?;
        Ok(())
    }

    pub fn upload(&self, name: &str) -> BufWriter {
        BufWriter::new(Arc::clone(&self.writes), self.path(name))
            .with_max_concurrency(PARTS_AT_ONCE)
    }

    pub async fn remove(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
        let removals = self.writes.delete_stream(stream::iter(paths).boxed());
        removals.map_ok(drop).try_collect().await.map_err(shorten)
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }
}

/// `timeout` limits each silence, and not a whole request, which the download of a large filter
/// would pass. No try begins after `retry_timeout`.
fn open_store(
    bucket: &str,
    timeout: Duration,
    retry_timeout: Duration,
) -> Result<Arc<dyn ObjectStore>> {
    // Plain HTTP is used only for an endpoint that begins with `http://`, as in Amazon's own tools.
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_read_timeout(timeout);
    let retry = RetryConfig { retry_timeout, ..RetryConfig::default() };
    let settings = AmazonS3Builder::new().with_client_options(options).with_retry(retry);
    Ok(Arc::new(apply_variables(settings)?.with_bucket_name(bucket).build()?))
}

/// Unlike the library's own `from_env`, this takes an empty variable as unset, and checks values.
fn apply_variables(mut settings: AmazonS3Builder) -> Result<AmazonS3Builder> {
    for (name, value) in std::env::vars_os() {
        let name = name.display().to_string();
        let value = value.display().to_string();
        // A Secret that was made from a file often ends with a newline.
        let value = value.trim();
        if name.starts_with("AWS_")
            && !value.is_empty()
            && let Ok(key) = name.to_ascii_lowercase().parse()
        {
            check_setting(key, value).context(name)?;
            settings = settings.with_config(key, value);
        }
    }
    Ok(settings)
}

/// The library panics on a value that it cannot put in a request.
fn check_setting(key: AmazonS3ConfigKey, value: &str) -> Result<()> {
    use AmazonS3ConfigKey::{DefaultRegion, Endpoint, Region, S3Endpoint};
    ensure!(!value.contains(char::is_control), "it has a control character");
    match key {
        Endpoint | S3Endpoint => {
            ensure!(is_web_address(value), "expected https://HOST[:PORT] or http://HOST[:PORT]");
        }
        Region | DefaultRegion => ensure!(is_plain_name(value), "{value:?} is no region's name"),
        _ => {}
    }
    Ok(())
}

fn is_web_address(text: &str) -> bool {
    let has_scheme = text.starts_with("https://") || text.starts_with("http://");
    has_scheme && has_only(text, ".-_:/[]") && Url::parse(text).is_ok()
}

fn is_plain_name(text: &str) -> bool {
    !text.is_empty() && has_only(text, ".-_")
}

/// Whether `text` is all letters, digits and these marks.
fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || marks.contains(character))
}
