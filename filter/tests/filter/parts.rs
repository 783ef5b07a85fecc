//! The parts of a sharded filter, and the header of its file. The known answers come from a separate
//! implementation of docs/format.md.

use bloomsmith_filter::{FileError, Filter, KeyHash, ShardedHeader, Spec};

use crate::support::*;

fn of_part(hashes: &[KeyHash], index: u16, count: u16) -> Vec<KeyHash> {
    hashes.iter().copied().filter(|hash| hash.part(count) == index).collect()
}

#[test]
fn a_keys_part_and_a_parts_size_are_as_documented() {
    let mut hashes = Vec::new();
    Spec::capacity(1, 0.5).hash_into(["hello"], &mut hashes).unwrap();
    assert_eq!([1, 2, 3, 8, 100, 256].map(|count| hashes[0].part(count)), [0, 0, 0, 2, 27, 69]);
    assert_eq!(Spec::capacity(1000, 0.01).of_part(3), Spec::capacity(406, 0.01));
    assert_eq!(Spec::capacity(1000, 0.01).of_part(1), Spec::capacity(1000, 0.01));
    assert_eq!(Spec::raw(1000, 3).of_part(3), Spec::raw(334, 3));
}

/// A part that used only some of its lines or bits would pass its rate.
#[test]
fn each_part_holds_its_keys_at_the_rate_without_growing() {
    const KEYS: u64 = 400_000;
    for (keys, count, rate) in
        [(Keys::Random, 2, 0.01), (Keys::Sequential, 16, 0.001), (Keys::Urls, 7, 0.0001)]
    {
        let spec = keys.fit(Spec::capacity(KEYS, rate));
        let (present, absent) = (keys.hashes(&spec, 0..KEYS), keys.hashes(&spec, KEYS..4 * KEYS));
        let mut measured = Measured { hits: 0, queries: 3 * KEYS };
        for index in 0..count {
            let part = Filter::new(spec.of_part(count)).unwrap();
            part.add_hashes(&of_part(&present, index, count)).unwrap();
            assert_eq!(part.layers().len(), 1, "part {index} of {count} has grown");
            let answers = part.contains_hashes(&of_part(&absent, index, count));
            measured.hits += answers.into_iter().map(u64::from).sum::<u64>();
        }
        assert!(measured.is_at_most(rate), "{keys:?} in {count} parts: {measured:?}");
    }
}

#[test]
fn the_header_has_its_documented_bytes_and_any_damage_is_refused() {
    let header = ShardedHeader { uid: 7, whole_amount: 1000, part_bytes: vec![96, 200] };
    let numbers = [1000, 96, 200, 0x1e1f_9fcd_95d9_dfad_u64].map(u64::to_le_bytes);
    let start = b"BLOOMSMP\x01\0\0\0\x02\0\0\0";
    let bytes = [start, &7_u128.to_be_bytes(), numbers.as_flattened()].concat();
    assert_eq!(header.to_bytes(), bytes);
    assert_eq!(ShardedHeader::from_bytes(&bytes).unwrap(), header);
    assert_eq!(header.file_bytes(), 64 + 96 + 8 + 200 + 8);
    let mut checksum = header.part_checksum(1);
    checksum.update(b"part");
    assert_eq!(checksum.to_bytes(), 0xc102_b380_7e66_84c5_u64.to_le_bytes());
    for at in 0..bytes.len() {
        assert!(ShardedHeader::from_bytes(&bytes[..at]).is_err());
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        assert!(ShardedHeader::from_bytes(&flipped).is_err());
    }
    let file = [bytes, vec![0; 296]].concat();
    let refusal = reader(&file, bloomsmith_filter::Origin::Native).err().unwrap();
    assert_eq!(refusal.to_string(), bloomsmith_filter::Error::from(FileError::Sharded).to_string());
}
