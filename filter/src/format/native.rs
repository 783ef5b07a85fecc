//! The header of a native file. docs/format.md specifies it.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::checksums::CHECKSUM_BYTES;
use super::field_reader::FieldReader;
use super::layer_entry::{self, LayerEntry};
use super::spec_record::{self, SPEC_BYTES, invalid, layout_code};
use crate::{Base, FileError, Growth, LayerAddress, LayerId, ShardedHeader, Spec, sizing};

pub(super) const MAGIC: [u8; 8] = *b"BLOOMSMF";
const LATEST_VERSION: u32 = 2;
const FIXED_BYTES: usize = 64;
const LAYER_BYTES: usize = 24;

/// Far above seven slots of 48 layers, to allow for the slots of a clock that stepped.
const MAX_LAYERS: usize = 4096;

/// Every base has a layer.
pub(super) const MAX_HEADER_BYTES: usize = header_bytes(MAX_LAYERS, MAX_LAYERS);

const fn header_bytes(bases: usize, layers: usize) -> usize {
    FIXED_BYTES + bases * Base::BYTES + layers * LAYER_BYTES + CHECKSUM_BYTES
}

/// In version 1 if that can hold the filter, since other programs read it.
pub(super) fn encode(spec: &Spec, layers: &[LayerEntry]) -> Vec<u8> {
    let steep = Spec { growth: Growth::Steep, ..*spec };
    if follow_from(&steep, layers) {
        encode_as(1, &steep, layers)
    } else {
        encode_latest(spec, layers)
    }
}

pub(super) fn encode_latest(spec: &Spec, layers: &[LayerEntry]) -> Vec<u8> {
    encode_as(LATEST_VERSION, spec, layers)
}

/// Whether all of `layers` are of an own chain with this spec.
fn follow_from(spec: &Spec, layers: &[LayerEntry]) -> bool {
    layers.iter().all(|LayerEntry { address, geometry }| {
        address.base.is_none() && *geometry == sizing::geometry(spec, address.id.index)
    })
}

fn encode_as(version: u32, spec: &Spec, layers: &[LayerEntry]) -> Vec<u8> {
    let bases: Vec<Base> = layer_entry::chains(layers).filter_map(|(base, _)| base).collect();
    let mut bytes = MAGIC.to_vec();
    bytes.extend([version, layers.len() as u32].map(u32::to_le_bytes).as_flattened());
    bytes.extend(&spec_record::encode(spec)[..SPEC_BYTES - 2]);
    bytes.extend((bases.len() as u16).to_le_bytes());
    bytes.extend(bases.iter().flat_map(Base::to_bytes));
    let mut bases_so_far = 0_u16;
    for (base, positions) in layer_entry::chains(layers) {
        bases_so_far += u16::from(base.is_some());
        let [chain_low, chain_high] = base.map_or(0, |_| bases_so_far).to_le_bytes();
        for LayerEntry { address: LayerAddress { id, .. }, geometry } in &layers[positions] {
            bytes.extend([id.slot, geometry.words].map(u64::to_le_bytes).as_flattened());
            bytes.extend([id.index, layout_code(geometry.layout), geometry.hashes as u8, 0]);
            bytes.extend([chain_low, chain_high, 0, 0]);
        }
    }
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// Also gives the header's length.
pub(super) fn parse(start: &[u8]) -> Result<(Spec, Vec<LayerEntry>, usize), FileError> {
    if ShardedHeader::is_at(start) {
        return Err(FileError::Sharded);
    }
    if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        return Err(FileError::NotNative);
    }
    let mut fields = FieldReader(start);
    fields.take::<8>()?;
    let version = fields.u32()?;
    if !(1..=LATEST_VERSION).contains(&version) {
        return Err(FileError::UnknownVersion { found: version, known: LATEST_VERSION });
    }
    let layer_count = fields.u32()? as usize;
    if layer_count > MAX_LAYERS {
        return Err(invalid(format!("it has {layer_count} layers, and the limit is {MAX_LAYERS}")));
    }
    let record: [u8; SPEC_BYTES] = fields.take()?;
    let [.., count_low, count_high] = record;
    let base_count = if version == 1 { 0 } else { u16::from_le_bytes([count_low, count_high]) };
    let length = header_bytes(base_count.into(), layer_count);
    let stored = start.get(..length).ok_or(FileError::HeaderCutShort)?;
    let (body, checksum) = stored.split_at(stored.len() - CHECKSUM_BYTES);
    if xxh3_64(body).to_le_bytes() != checksum {
        return Err(FileError::Checksum(0));
    }

    let mut spec = spec_record::parse(&record)?;
    if version == 1 {
        spec.growth = Growth::Steep;
    }
    spec.validate().map_err(invalid)?;
    let bases = (0..base_count).map(|_| Base::from_bytes(&fields.take::<{ Base::BYTES }>()?));
    let bases = bases.collect::<Result<Vec<_>, _>>()?;
    let layers = parse_layers(&mut fields, layer_count, &spec, &bases)?;
    check_chains(&spec, &layers)?;
    // Every field that has a meaning was read, so only an unused one can make these differ.
    if encode_as(version, &spec, &layers) != stored {
        return Err(invalid("an unused field is not zero, or a base is out of order"));
    }
    // Version 1 does not say how the filter is to grow, unless its layers show it.
    let gentle = Spec { growth: Growth::Gentle, ..spec };
    let is_gentle = version == 1 && follow_from(&gentle, &layers);
    Ok((if is_gentle { gentle } else { spec }, layers, length))
}

fn parse_layers(
    fields: &mut FieldReader<'_>,
    count: usize,
    own_spec: &Spec,
    bases: &[Base],
) -> Result<Vec<LayerEntry>, FileError> {
    let mut layers: Vec<LayerEntry> = Vec::new();
    for number in 0..count {
        let misfit = || invalid(format!("layer {number} does not fit the spec"));
        let slot = fields.u64()?;
        let words = fields.u64()?;
        let [index, layout, hashes, _, chain_low, chain_high, ..] = fields.take::<8>()?;
        // An unknown chain does not come back the same, like an unused field.
        let chain = usize::from(u16::from_le_bytes([chain_low, chain_high]));
        let base = chain.checked_sub(1).and_then(|at| bases.get(at));
        let spec = base.map_or(own_spec, Base::spec);
        let address = LayerAddress { id: LayerId { slot, index }, base: base.copied() };
        let before = layers.last().filter(|before| before.address.base == address.base);
        if !can_follow(before.map(|it| it.address.id), address.id)
            || !sizing::can_have(spec, address.id)
        {
            return Err(misfit());
        }
        let geometry = sizing::geometry(spec, index);
        let expected = (geometry.words, layout_code(geometry.layout), geometry.hashes);
        if (words, layout, hashes.into()) != expected {
            return Err(misfit());
        }
        layers.push(LayerEntry { address, geometry });
    }
    Ok(layers)
}

/// Slots ascend, and the layers of each count up from 0.
fn can_follow(before: Option<LayerId>, id: LayerId) -> bool {
    match before {
        Some(before) if before.slot == id.slot => id.index == before.index + 1,
        _ => id.index == 0 && before.is_none_or(|before| before.slot < id.slot),
    }
}

fn check_chains(spec: &Spec, layers: &[LayerEntry]) -> Result<(), FileError> {
    let mut seen = BTreeSet::new();
    for (base, _) in layer_entry::chains(layers) {
        if !seen.insert(base.as_ref().map(Base::to_bytes)) {
            return Err(invalid("a chain comes twice"));
        }
        if base.is_some_and(|base| !spec.can_hold(base.spec())) {
            return Err(invalid("a base has another type of key, or outlasts the filter's window"));
        }
    }
    Ok(())
}
