//! Where backups are kept: the same few steps on a directory and on a bucket.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use tokio::io::{AsyncBufRead, AsyncWriteExt, BufReader};
use tokio::task::spawn_blocking;
use tokio_util::io::StreamReader;

use super::bucket::Bucket;
use super::bucket_error::shorten;
use super::directory;

const READ_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Location {
    Directory(PathBuf),
    Bucket(Bucket),
}

/// The names of what lies directly in a location.
pub struct Contents {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

pub type Reader = Pin<Box<dyn AsyncBufRead>>;

pub enum Writer {
    File(File),
    Upload(Box<BufWriter>),
}

impl Location {
    /// `timeout` is for the requests to a bucket.
    pub fn parse(text: &OsStr, timeout: Duration) -> Result<Self> {
        let begins_as_bucket = text
            .as_encoded_bytes()
            .get(..3)
            .is_some_and(|start| start.eq_ignore_ascii_case(b"s3:"));
        match text.to_str().and_then(|text| text.split_once("://")) {
            None if begins_as_bucket => {
                bail!("{} lacks the two slashes of s3://BUCKET/PREFIX", text.display())
            }
            None => Ok(Self::Directory(text.into())),
            Some(("s3", address)) => Ok(Self::Bucket(Bucket::new(address, timeout)?)),
            // As a directory, it would be a backup that is not where its owner believes.
            Some((scheme, _)) => {
                bail!("{scheme}:// is not supported: give a directory or s3://BUCKET/PREFIX")
            }
        }
    }

    pub fn child(&self, name: &str) -> Self {
        match self {
            Self::Directory(dir) => Self::Directory(dir.join(name)),
            Self::Bucket(bucket) => Self::Bucket(bucket.child(name)),
        }
    }

    /// Makes it exist. A bucket's folders do as soon as they have a file.
    pub fn create(&self) -> Result<()> {
        let Self::Directory(dir) = self else { return Ok(()) };
        directory::create(dir).with_context(|| format!("cannot write to {self}"))
    }

    pub async fn list(&self) -> Result<Contents> {
        let names = match self {
            Self::Directory(dir) => directory::list(dir).map_err(Into::into),
            Self::Bucket(bucket) => bucket.list().await,
        };
        let (files, folders) = names.with_context(|| format!("cannot read {self}"))?;
        Ok(Contents { files, folders })
    }

    pub async fn read(&self, name: &str) -> Result<Bytes> {
        match self {
            Self::Directory(dir) => Ok(tokio::fs::read(dir.join(name)).await?.into()),
            Self::Bucket(bucket) => bucket.get(name).await?.bytes().await.map_err(shorten),
        }
    }

    pub async fn open(&self, name: &str) -> Result<Reader> {
        match self {
            Self::Directory(dir) => {
                let file = tokio::fs::File::open(dir.join(name)).await?;
                Ok(Box::pin(BufReader::with_capacity(READ_BYTES, file)))
            }
            Self::Bucket(bucket) => {
                let pieces = bucket.get(name).await?.into_stream().fuse();
                let pieces = pieces.map_err(|error| io::Error::other(shorten(error)));
                Ok(Box::pin(StreamReader::new(pieces)))
            }
        }
    }

    /// Of two backups into one directory, one fails here.
    pub fn create_file(&self, name: &str) -> Result<Writer> {
        match self {
            Self::Directory(dir) => Ok(Writer::File(File::create_new(dir.join(name))?)),
            Self::Bucket(bucket) => Ok(Writer::Upload(Box::new(bucket.upload(name)))),
        }
    }

    /// Writes a file whole or not at all. If it outlasts a crash, so do those finished before it.
    pub async fn write_last(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        match self {
            Self::Directory(dir) => Ok(directory::write_last(dir, name, &contents)?),
            Self::Bucket(bucket) => bucket.put(name, contents).await,
        }
    }

    /// Removes those of these files that exist.
    pub async fn remove_files(&self, names: &[String]) -> Result<()> {
        match self {
            Self::Directory(dir) => Ok(directory::remove(dir, names)?),
            Self::Bucket(bucket) => bucket.remove(names).await,
        }
    }

    /// Removes the location itself, which must be empty.
    pub fn remove(&self) -> Result<()> {
        let Self::Directory(dir) = self else { return Ok(()) };
        Ok(fs::remove_dir(dir)?)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(dir) => dir.display().fmt(f),
            Self::Bucket(bucket) => bucket.url().fmt(f),
        }
    }
}

impl Writer {
    pub async fn write(&mut self, piece: Bytes) -> Result<()> {
        match self {
            Self::File(file) => Ok(file.write_all(&piece)?),
            Self::Upload(upload) => upload.put(piece).await.map_err(shorten),
        }
    }

    /// Returns once the contents are durable.
    pub async fn finish(self) -> Result<()> {
        match self {
            Self::File(file) => Ok(spawn_blocking(move || file.sync_all()).await??),
            Self::Upload(mut upload) => upload.shutdown().await.map_err(shorten),
        }
    }
}
