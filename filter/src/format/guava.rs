//! The header of Guava's file: strategy, hash count, and a big-endian count of words.

use super::layer_entry::LayerEntry;
use super::native;
use crate::geometry::Layout;
use crate::{FileError, Funnel, Geometry, GuavaStrategy, Scheme, Spec};

/// `ObjectOutputStream`, a common mix-up with `writeTo`.
pub(super) const JAVA_SERIALIZATION: [u8; 2] = [0xac, 0xed];

pub(super) const HEADER_BYTES: usize = 6;

pub(super) fn encode(layers: &[LayerEntry]) -> Vec<u8> {
    debug_assert_eq!(layers.len(), 1, "a Guava filter has one layer");
    let mut bytes = Vec::new();
    for LayerEntry { geometry, .. } in layers {
        let strategy = u8::from(geometry.layout == Layout::Guava(GuavaStrategy::Mitz64));
        bytes.extend([strategy, geometry.hashes as u8]);
        bytes.extend((geometry.words as u32).to_be_bytes());
    }
    bytes
}

pub(super) fn parse(start: &[u8], funnel: Funnel) -> Result<Spec, FileError> {
    if start.starts_with(&native::MAGIC) {
        return Err(FileError::NotGuava("it is in bloomsmith's native format"));
    }
    if start.starts_with(&JAVA_SERIALIZATION) {
        return Err(FileError::NotGuava("it is a serialized Java object"));
    }
    let &[strategy, hashes, ref words @ ..] =
        start.first_chunk::<HEADER_BYTES>().ok_or(FileError::HeaderCutShort)?;
    let strategy = match strategy {
        0 => GuavaStrategy::Mitz32,
        1 => GuavaStrategy::Mitz64,
        _ => return Err(FileError::NotGuava("its first byte is not a strategy, 0 or 1")),
    };
    let bits = u64::from(u32::from_be_bytes(*words)) * 64;
    let geometry = Geometry::guava(strategy, bits, hashes.into());
    if !geometry.fits_guava() {
        return Err(FileError::NotGuava("its count of hashes or of words is not positive"));
    }
    let scheme = Scheme::Guava { strategy, funnel };
    Ok(Spec { scheme, ..Spec::raw(bits, geometry.hashes) })
}

/// Guava's and Spark's words are big-endian.
pub(crate) fn swap_words(bytes: &mut [u8]) {
    let (words, _) = bytes.as_chunks_mut::<8>();
    for word in words {
        word.reverse();
    }
}
