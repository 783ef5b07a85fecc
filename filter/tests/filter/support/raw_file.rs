//! The fields of a native file of version 1, as docs/format.md gives them, with nothing checked.

use bloomsmith_filter::{Header, Origin};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::steep;

#[derive(Clone, Copy, Debug, Default)]
pub struct RawLayer {
    pub slot: u64,
    pub words: u64,
    pub index: u8,
    pub scheme: u8,
    pub hashes: u8,
}

#[derive(Clone, Debug, Default)]
pub struct RawFile {
    pub capacity: u64,
    pub fp_rate: f64,
    pub bits: u64,
    pub window_ms: u64,
    pub seed: u64,
    pub hashes: u8,
    pub scheme: u8,
    pub keys: u8,
    pub when_full: u8,
    pub unused: u8,
    pub layers: Vec<RawLayer>,
}

impl RawFile {
    /// The fields of a sound file.
    pub fn from_header(file: &[u8]) -> Self {
        let number = |at: usize| u64::from_le_bytes(*file[at..].first_chunk().unwrap());
        let layer = |at: usize| RawLayer {
            slot: number(at),
            words: number(at + 8),
            index: file[at + 16],
            scheme: file[at + 17],
            hashes: file[at + 18],
        };
        Self {
            capacity: number(16),
            fp_rate: f64::from_bits(number(24)),
            bits: number(32),
            window_ms: number(40),
            seed: number(48),
            hashes: file[56],
            scheme: file[57],
            keys: file[58],
            when_full: file[59],
            unused: file[60],
            layers: (64..).step_by(24).take(file[12].into()).map(layer).collect(),
        }
    }

    /// Gives each layer the geometry that the spec implies, if the spec is valid.
    pub fn fitted(mut self) -> Self {
        let spec_alone = Self { layers: Vec::new(), ..self }.header();
        if let Ok(Some(header)) = Header::parse(&spec_alone, Origin::Native) {
            for layer in &mut self.layers {
                let geometry = steep(*header.spec()).geometry(layer.index).unwrap();
                // `bits` saturates, and `bytes` pads Guava's words.
                layer.words = match self.scheme {
                    0 => (geometry.bytes() / 8).try_into().unwrap_or(u64::MAX),
                    _ => geometry.bits() / 64,
                };
                layer.scheme = self.scheme;
                layer.hashes = geometry.hashes() as u8;
            }
        }
        self
    }

    /// The header, with a checksum that matches.
    pub fn header(&self) -> Vec<u8> {
        seal_native(self.fields(), [], 0)
    }

    fn fields(&self) -> Vec<u8> {
        let mut bytes = b"BLOOMSMF\x01\0\0\0".to_vec();
        bytes.extend((self.layers.len() as u32).to_le_bytes());
        let numbers = [self.capacity, self.fp_rate.to_bits(), self.bits, self.window_ms, self.seed];
        bytes.extend(numbers.map(u64::to_le_bytes).as_flattened());
        bytes.extend([self.hashes, self.scheme, self.keys, self.when_full, self.unused, 0, 0, 0]);
        for layer in &self.layers {
            bytes.extend([layer.slot, layer.words].map(u64::to_le_bytes).as_flattened());
            bytes.extend([layer.index, layer.scheme, layer.hashes, 0, 0, 0, 0, 0]);
        }
        bytes
    }

    /// The file, with no bit set.
    pub fn empty(&self) -> Vec<u8> {
        seal_native(self.fields(), self.layers.iter().map(|layer| layer.words), 0)
    }
}

/// Gives the fields of a header their checksum, and layers of so many `words` in which each byte is
/// `fill`. A layer of over 2 MiB gets no chunks, which cuts the file short.
pub fn seal_native(mut bytes: Vec<u8>, words: impl IntoIterator<Item = u64>, fill: u8) -> Vec<u8> {
    let mut seed = xxh3_64(&bytes);
    bytes.extend(seed.to_le_bytes());
    for words in words.into_iter().filter(|&words| words <= 1 << 18) {
        for chunk in vec![fill; words as usize * 8].chunks(32_768 * 8) {
            seed = seed.wrapping_add(1);
            bytes.extend(chunk);
            bytes.extend(xxh3_64_with_seed(chunk, seed).to_le_bytes());
        }
    }
    bytes
}
