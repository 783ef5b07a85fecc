//! What a file says of its filter, whichever program wrote it.

use std::io::{BufRead, Seek};
use std::ops::Range;
use std::time::Duration;

use super::checksums::CHECKSUM_BYTES;
use super::layer_entry::{self, LayerEntry};
use super::redis_dump::{self, StoredString};
use super::{foreign, guava, native, spark};
use crate::chunk::{CHUNK_WORDS, Span};
use crate::error::check_layer_count;
use crate::{
    Base, Error, FileError, Funnel, KeyType, LayerId, MAX_BASES, MAX_HASHERS, Size, Spec, sizing,
};

/// The layout in which to write a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Versioned and checksummed. Holds any filter, with its spec.
    Native,
    /// What Guava's `BloomFilter.readFrom` reads. Holds only Guava filters.
    Guava,
}

/// What wrote a file that is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// This crate, or anything else that follows the native format.
    Native,
    /// Guava's `BloomFilter.writeTo`, which does not record the funnel.
    Guava(Funnel),
    /// Redis's `DUMP`, of one of RedisBloom's Bloom filters.
    RedisBloom(KeyType),
    /// Spark's `BloomFilter.writeTo`, which does not record the type of its keys.
    Spark(KeyType),
}

/// The start of a file: the spec, and the shape of every layer that follows.
#[derive(Clone, Debug)]
pub struct Header {
    /// Of the own chain.
    pub(crate) spec: Spec,
    /// Those of one chain are consecutive.
    pub(crate) layers: Vec<LayerEntry>,
    pub(crate) encoding: Encoding,
}

/// How the layers' words are stored.
#[derive(Clone, Debug)]
pub(crate) enum Encoding {
    /// In chunks with checksums, after these bytes.
    Native { start: Vec<u8> },
    /// In patches, after these bytes.
    Sparse { start: Vec<u8> },
    /// Big-endian and end to end, after these bytes.
    BigEndian { start: Vec<u8> },
    /// In a string for each layer.
    RedisDump { strings: Vec<StoredString>, file_bytes: u64 },
    /// They are not in a file.
    InMemory,
}

impl Header {
    /// No header is longer.
    pub const MAX_BYTES: usize = native::MAX_HEADER_BYTES;

    /// Reads the header from the first [`MAX_BYTES`](Self::MAX_BYTES) of a file, or all of a
    /// shorter one. A dump from Redis describes each layer only where that starts, so for one that
    /// begins as it should this gives `None`.
    pub fn parse(start: &[u8], origin: Origin) -> Result<Option<Self>, FileError> {
        let copy = |length: usize| start[..length].to_vec();
        Ok(Some(match origin {
            Origin::Native => Self::from_bytes(start)?,
            Origin::Guava(funnel) => {
                let spec = guava::parse(start, funnel)?;
                let address = LayerId { slot: 0, index: 0 }.into();
                let layers = vec![LayerEntry { address, geometry: sizing::geometry(&spec, 0) }];
                let encoding = Encoding::BigEndian { start: copy(guava::HEADER_BYTES) };
                Self { spec, layers, encoding }
            }
            Origin::Spark(key_type) => {
                let (base, length) = spark::parse(start, key_type)?;
                let encoding = Encoding::BigEndian { start: copy(length) };
                Self {
                    spec: foreign::own_spec_over(&base),
                    layers: foreign::as_bases([base]),
                    encoding,
                }
            }
            Origin::RedisBloom(_) => return redis_dump::check_start(start).map(|_| None),
        }))
    }

    /// Verifies and reads all of a file for which [`parse`](Self::parse) gave `None`.
    pub(crate) fn of_dump(
        file: &mut (impl BufRead + Seek),
        file_bytes: u64,
        origin: Origin,
    ) -> Result<Self, Error> {
        let Origin::RedisBloom(key_type) = origin else {
            return Err(FileError::HeaderCutShort.into());
        };
        let (layout, strings) = redis_dump::parse(file, file_bytes)?;
        Ok(Self {
            spec: layout.own_spec(key_type),
            layers: foreign::as_bases(layout.base_specs(key_type)),
            encoding: Encoding::RedisDump { strings, file_bytes },
        })
    }

    /// As the header of a native file of the latest version, which has all of the spec.
    pub fn to_bytes(&self) -> Vec<u8> {
        native::encode_latest(&self.spec, &self.layers)
    }

    /// Reads the header at the start of a native file.
    pub fn from_bytes(start: &[u8]) -> Result<Self, FileError> {
        let (spec, layers, length) = native::parse(start)?;
        Ok(Self { spec, layers, encoding: Encoding::Native { start: start[..length].to_vec() } })
    }

    /// Whether both have the same layers.
    pub fn has_layers_of(&self, other: &Self) -> bool {
        self.layers.iter().map(|it| &it.address).eq(other.layers.iter().map(|it| &it.address))
    }

    pub(crate) fn in_memory(spec: Spec, layers: Vec<LayerEntry>) -> Self {
        Self { spec, layers, encoding: Encoding::InMemory }
    }

    pub(crate) fn native(spec: Spec, layers: Vec<LayerEntry>) -> Self {
        let start = native::encode(&spec, &layers);
        Self { spec, layers, encoding: Encoding::Native { start } }
    }

    /// For the same filter, as a file of `format`.
    pub(crate) fn into_format(self, format: Format) -> Self {
        match format {
            Format::Native => Self::native(self.spec, self.layers),
            Format::Guava => Self {
                encoding: Encoding::BigEndian { start: guava::encode(&self.layers) },
                ..self
            },
        }
    }

    /// The spec of the filter in the file.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The memory that the filter's bits take.
    pub fn memory_bytes(&self) -> u128 {
        self.layers.iter().map(|entry| entry.geometry.bytes()).sum()
    }

    /// The shortest window of any of its chains.
    pub fn shortest_window(&self) -> Option<Duration> {
        self.specs().filter_map(|spec| spec.window).min()
    }

    /// The length of the whole file.
    pub fn file_bytes(&self) -> u64 {
        if let Encoding::RedisDump { file_bytes, .. } = self.encoding {
            return file_bytes;
        }
        // A header may declare any size, so the sum saturates.
        let mut total = self.start().len() as u64;
        for words in self.layers.iter().map(|entry| entry.geometry.words) {
            let checksums = words.div_ceil(CHUNK_WORDS as u64) * self.trailer_bytes() as u64;
            total = total.saturating_add(words.saturating_mul(8)).saturating_add(checksums);
        }
        total
    }

    /// Checks that a file of `actual` bytes is neither cut short nor too long.
    pub fn check_length(&self, actual: u64) -> Result<(), FileError> {
        let declared = self.file_bytes();
        if actual == declared { Ok(()) } else { Err(FileError::WrongLength { declared, actual }) }
    }

    pub(crate) fn check_layer_counts(&self) -> Result<(), Error> {
        let own = self.layers.iter().filter(|entry| entry.address.base.is_none()).count();
        check_layer_count(own)?;
        check_layer_count(self.layers.len() - own)
    }

    /// Checks that an import or a merge may leave a filter with these layers.
    pub(crate) fn check_limits(&self) -> Result<(), Error> {
        self.check_layer_counts()?;
        let bases = self.bases().count();
        if bases > MAX_BASES {
            return Err(Error::CannotStack(format!(
                "the result would have {bases} bases, and the limit is {MAX_BASES}; each stacked \
                 filter is one, and so is each layer of a RedisBloom filter; to ask more filters, \
                 use search"
            )));
        }
        let mut hashers = vec![self.spec.hasher()];
        for hasher in self.bases().map(|base| base.hasher()) {
            if !hashers.contains(&hasher) {
                hashers.push(hasher);
            }
        }
        if hashers.len() > MAX_HASHERS {
            return Err(Error::CannotStack(format!(
                "the result would hash each key in {} ways, one for each seed and scheme, and the \
                 limit is {MAX_HASHERS}",
                hashers.len()
            )));
        }
        Ok(())
    }

    /// Checks that a merge may give this filter `layers`. One that adds no base is not refused for
    /// those that are there.
    pub(crate) fn check_takes<'a>(
        &self,
        layers: impl Iterator<Item = &'a LayerEntry>,
    ) -> Result<(), Error> {
        let bases: Vec<_> = self.bases().collect();
        let is_new =
            |entry: &&LayerEntry| entry.address.base.is_some_and(|it| !bases.contains(&it));
        let mut after = self.clone();
        after.layers.extend(layers.filter(is_new));
        if after.layers.len() == self.layers.len() { Ok(()) } else { after.check_limits() }
    }

    pub(crate) fn stack_under(
        &mut self,
        capacity: Option<u64>,
        fp_rate: Option<f64>,
    ) -> Result<(), Error> {
        if self.spec.funnel().is_some() && self.bases().next().is_none() {
            self.layers = foreign::as_bases(self.layers.iter().map(|_| self.spec));
            self.spec = foreign::own_spec_over(&self.spec);
        }
        let has_own_layers = self.chains().any(|(base, _)| base.is_none());
        let (Size::Capacity { capacity: own_capacity, fp_rate: own_rate }, false) =
            (self.spec.size, has_own_layers)
        else {
            return Err(Error::CannotStack("a native file has a chain of its own already".into()));
        };
        let capacity = capacity.unwrap_or(own_capacity);
        let size = Size::Capacity { capacity, fp_rate: fp_rate.unwrap_or(own_rate) };
        let spec = Spec { size, ..self.spec };
        spec.validate()?;
        self.spec = spec;
        Ok(())
    }

    /// Each chain that has a layer, and the positions of its layers.
    pub(crate) fn chains(&self) -> impl Iterator<Item = (Option<Base>, Range<usize>)> {
        layer_entry::chains(&self.layers)
    }

    pub(crate) fn bases(&self) -> impl Iterator<Item = Base> {
        self.chains().filter_map(|(base, _)| base)
    }

    /// Of the own chain, and then of each base.
    pub(crate) fn specs(&self) -> impl Iterator<Item = Spec> {
        [self.spec].into_iter().chain(self.bases().map(|base| *base.spec()))
    }

    pub(crate) fn own_layers(&self) -> &[LayerEntry] {
        let own = self.chains().find(|(base, _)| base.is_none());
        &self.layers[own.map(|(_, layers)| layers).unwrap_or_default()]
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = Span> + Send + use<> {
        Span::all(self.layers.iter().map(|entry| entry.geometry).collect())
    }

    /// The bytes before the first chunk.
    pub(crate) fn start(&self) -> &[u8] {
        match &self.encoding {
            Encoding::Native { start }
            | Encoding::Sparse { start }
            | Encoding::BigEndian { start } => start,
            Encoding::RedisDump { .. } | Encoding::InMemory => &[],
        }
    }

    pub(crate) fn is_native(&self) -> bool {
        matches!(self.encoding, Encoding::Native { .. })
    }

    /// The bytes that follow each chunk.
    pub(crate) fn trailer_bytes(&self) -> usize {
        if self.is_native() { CHECKSUM_BYTES } else { 0 }
    }
}
