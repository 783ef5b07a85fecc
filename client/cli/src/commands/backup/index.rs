//! What a backup holds: numbered export files, and an index that is written last.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncBufReadExt;
use xxhash_rust::xxh3::Xxh3;

use super::concurrency::SMALL_BYTES;
use super::location::{Contents, Location, Reader};
use super::rules::{SavedPolicy, SavedTemplate};
use crate::commands::destination::STAGING_PREFIX;

pub const INDEX_FILE: &str = "index.json";
const INDEX_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Index {
    version: u32,
    began: String,
    pub filters: BTreeMap<String, SavedFilter>,
    /// The filters that could not be saved, and why.
    pub damaged: BTreeMap<String, String>,
    /// By prefix.
    #[serde(default)]
    pub templates: BTreeMap<String, SavedTemplate>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedFilter {
    /// A number, so that no index can point outside its directory.
    pub file: usize,
    pub file_bytes: u64,
    pub checksum: String,
    pub spec: Value,
    #[serde(default = "one_part")]
    pub part_count: u32,
    #[serde(default)]
    pub policy: SavedPolicy,
    /// It had no key when it was listed. An index that does not say counts as having keys.
    #[serde(default)]
    pub is_empty: bool,
}

fn one_part() -> u32 {
    1
}

/// How much a backup holds, least first. A server that has lost its data gives the first, or the
/// second once its filters are created again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holding {
    NoFilters,
    EmptyFilters,
    Keys,
}

impl Holding {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoFilters => "no filters",
            Self::EmptyFilters => "only empty filters",
            Self::Keys => "keys",
        }
    }
}

/// Of a name and its file. A file's own checksums would not show that it is another filter's.
pub struct Checksum(Xxh3);

impl Checksum {
    pub fn new(name: &str) -> Self {
        let mut checksum = Self(Xxh3::new());
        checksum.update(format!("{name}\n").as_bytes());
        checksum
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(&self) -> String {
        format!("{:016x}", self.0.digest())
    }
}

impl Index {
    /// That of a backup which begins now.
    pub fn begin() -> Self {
        let began = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        Self {
            version: INDEX_VERSION,
            began,
            filters: BTreeMap::new(),
            damaged: BTreeMap::new(),
            templates: BTreeMap::new(),
        }
    }

    pub fn holding(&self) -> Holding {
        let of = |saved: &SavedFilter| {
            if saved.is_empty { Holding::EmptyFilters } else { Holding::Keys }
        };
        self.filters.values().map(of).max().unwrap_or(Holding::NoFilters)
    }

    pub async fn read(backup: &Location) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = backup.child(INDEX_FILE);
        let text = backup.read(INDEX_FILE).await.with_context(|| format!("cannot read {path}"))?;
        let damaged = || format!("{path} is not the index of a backup");
        let Versioned { version } = serde_json::from_slice(&text).with_context(damaged)?;
        ensure!(
            version == INDEX_VERSION,
            "the backup has version {version}; this program reads {INDEX_VERSION}"
        );
        serde_json::from_slice(&text).with_context(damaged)
    }
}

impl SavedFilter {
    pub async fn open(&self, backup: &Location) -> Result<Reader> {
        let file = file_name(self.file);
        if self.file_bytes > SMALL_BYTES {
            return backup.open(&file).await;
        }
        Ok(Box::pin(Cursor::new(backup.read(&file).await?)))
    }

    /// Reads the whole file.
    pub async fn verify(&self, backup: &Location, name: &str) -> Result<()> {
        let file = || format!("{}, the file of {name}", backup.child(&file_name(self.file)));
        let checksum = self.read_checksum(backup, name).await;
        let checksum = checksum.with_context(|| format!("cannot read {}", file()))?;
        ensure!(checksum == self.checksum, "{}, does not match its checksum", file());
        Ok(())
    }

    async fn read_checksum(&self, backup: &Location, name: &str) -> Result<String> {
        let mut file = self.open(backup).await?;
        let mut checksum = Checksum::new(name);
        loop {
            let piece = file.fill_buf().await?;
            if piece.is_empty() {
                return Ok(checksum.finish());
            }
            let length = piece.len();
            checksum.update(piece);
            file.consume(length);
        }
    }
}

pub fn file_name(number: usize) -> String {
    format!("{number:06}.bloom")
}

/// Whether a backup with these contents is complete.
pub fn has_index(contents: &Contents) -> bool {
    contents.files.iter().any(|name| name == INDEX_FILE)
}

/// Whether `backup` could have written all of these contents.
pub fn has_only_our_files(contents: &Contents) -> bool {
    let is_ours = |name: &String| {
        let number = name.trim_end_matches(".bloom").parse();
        let is_filter = number.is_ok_and(|number| file_name(number) == *name);
        is_filter || name == INDEX_FILE || name.starts_with(STAGING_PREFIX)
    };
    contents.folders.is_empty() && contents.files.iter().all(is_ours)
}
