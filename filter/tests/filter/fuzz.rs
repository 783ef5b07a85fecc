//! Mutated files whose checksums are made to match. Each is refused with a named error, or gives a
//! filter that works. `FUZZ_SCALE=100` runs a hundred times as many cases.

use bloomsmith_filter::{AsKey, Budget, Error, Filter, Format, KeyType, Origin, Resources};
use fastrand::Rng;

use crate::support::*;

const EDGE_BYTES: [u8; 14] = [0, 1, 2, 4, 5, 8, 0x3f, 0x40, 0x7f, 0x80, 0x81, 0xc0, 0xc3, 0xff];

/// `case` says whether its file was accepted. A parser that took all or none would prove nothing.
fn fuzz(cases: u64, case: impl Fn(&mut Rng) -> bool) {
    let scale = std::env::var("FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let cases = cases * scale;
    let accepted = (0..cases).filter(|&seed| case(&mut Rng::with_seed(seed))).count() as u64;
    println!("{accepted} of {cases} were accepted");
    assert!(accepted.min(cases - accepted) >= cases / 20, "{accepted} of {cases} were accepted");
}

/// Changes a few bytes, mostly among the first `focus`.
fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>, focus: usize) {
    for _ in 0..rng.usize(1..=3) {
        let end = if rng.bool() { focus.min(bytes.len()) } else { bytes.len() };
        let Some(at) = rng.choice(0..end) else { return };
        let edge = rng.choice(EDGE_BYTES).unwrap();
        let run = at..bytes.len().min(at + rng.usize(1..=8));
        match rng.u8(..12) {
            0..4 => bytes[at] ^= 1 << rng.u8(..8),
            4..7 => bytes[at] = edge,
            7 => bytes[at] = rng.u8(..),
            8 => bytes[run].fill(edge),
            9 => drop(bytes.drain(run)),
            10 => bytes.insert(at, edge),
            // The longest form of a number in a dump.
            _ => drop(bytes.splice(at..=at, dump_number(u64::MAX >> rng.u8(..64)))),
        }
    }
}

fn is_accepted_and_works(file: &[u8], origin: Origin) -> bool {
    let resources = Resources { budget: Budget::new(1 << 24), ..TestClock::default().resources() };
    let filter = match import(file, origin, &resources) {
        Ok(filter) => filter,
        Err(Error::File(_)) if resources.budget.used() == 0 => return false,
        Err(error) => panic!("{error}, for {file:02x?}"),
    };
    // No byte unpacks to more than 88.
    assert!(filter.size_bytes() <= 88 * file.len() as u64);
    assert!((0.0..=1.0).contains(&rate_of(&filter)) && filter.modelled_rate() <= 1.0);
    assert!(
        filter.bases().iter().all(|base| base.load.estimated_fp_rate <= rate_of(&filter) + 1e-9)
    );
    assert_eq!(merge_file(&filter, file, origin).unwrap().added_bits, 0);
    match filter.spec().key_type() {
        KeyType::Bytes => check_adds(&filter, &[0, 1, 2, 3].map(text)),
        KeyType::Int64 => check_adds(&filter, &[0, 1, -1, i32::MAX]),
    }
    let copy =
        import(&export(&filter, Format::Native), Origin::Native, &TestClock::default().resources());
    assert_eq!(copy.unwrap().digest(), filter.digest());
    true
}

fn check_adds(filter: &Filter, keys: &[impl AsKey]) {
    let before = filter.contains_all(keys).unwrap();
    match filter.add_all(keys) {
        Ok(new) => {
            assert!(new.iter().zip(before).all(|(&new, was_there)| !(new && was_there)));
            assert!(!filter.contains_all(keys).unwrap().contains(&false));
        }
        Err(error) => assert!(matches!(error, Error::OverBudget { .. }), "{error}"),
    }
}

#[test]
fn dumps() {
    let samples = REDIS_SAMPLES.map(|(sample, ..)| sample);
    let samples = samples.iter().chain(&["many-hashes", "encoding-1", "encoding-3"]);
    let dumps: Vec<_> = samples.map(|it| golden(&format!("redis/{it}.dump"))).collect();
    fuzz(3000, |rng| {
        let dump = rng.choice(&dumps).unwrap();
        let mut body = dump[..dump.len() - 8].to_vec();
        mutate(rng, &mut body, 60);
        is_accepted_and_works(&seal_dump(&body), REDIS)
    });
}

#[test]
fn scans() {
    let scans = REDIS_SAMPLES.map(|(sample, ..)| recorded_scan(sample));
    fuzz(3000, |rng| {
        let mut replies = rng.choice(&scans).unwrap().clone();
        let at = if rng.u8(..4) == 0 { rng.usize(..replies.len()) } else { 0 };
        mutate(rng, &mut replies[at].1, 73);
        let Ok(file) = scanned(&replies) else { return false };
        assert!(is_accepted_and_works(&file, REDIS), "a whole scan is a sound dump");
        true
    });
}

#[test]
fn spark_files() {
    let files = SPARK_SAMPLES.map(|sample| golden(&format!("spark/{sample}.bin")));
    fuzz(3000, |rng| {
        let mut file = rng.choice(&files).unwrap().clone();
        mutate(rng, &mut file, 16);
        let key_type = if rng.bool() { KeyType::Bytes } else { KeyType::Int64 };
        is_accepted_and_works(&file, Origin::Spark(key_type))
    });
}

#[test]
fn native_files_with_bases() {
    const ENTRIES: usize = 64 + 3 * 64;
    let sound = golden("stacked.bloom")[..ENTRIES + 4 * 24].to_vec();
    fuzz(10_000, |rng| {
        let mut fields = sound.clone();
        mutate(rng, &mut fields, ENTRIES);
        let words = fields[ENTRIES..].chunks_exact(24).map(|it| it[8..16].try_into().unwrap());
        let words: Vec<_> = words.map(u64::from_le_bytes).collect();
        is_accepted_and_works(&seal_native(fields, words, rng.u8(..)), Origin::Native)
    });
}

/// Random literals and copies that unpack to at least `bytes` bytes.
fn random_lzf(rng: &mut Rng, bytes: usize) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut unpacked = 0;
    while unpacked < bytes {
        if unpacked == 0 || rng.bool() {
            let length = rng.u8(1..=32);
            packed.push(length - 1);
            packed.extend((0..length).map(|_| rng.u8(..)));
            unpacked += usize::from(length);
            continue;
        }
        let farthest = unpacked.min(8192) - 1;
        let choices = [0, farthest, rng.usize(..=farthest)];
        let back = rng.choice(choices).unwrap();
        let (length, more) = (rng.u8(1..=7), rng.u8(..));
        packed.push(length << 5 | (back >> 8) as u8);
        packed.extend((length == 7).then_some(more));
        packed.push(back as u8);
        unpacked += 2 + usize::from(length) + if length == 7 { more.into() } else { 0 };
    }
    packed
}

/// The first `bytes` bytes, one at a time.
fn unpack_plainly(packed: &[u8], bytes: usize) -> Option<Vec<u8>> {
    let mut packed = packed.iter().map(|&byte| usize::from(byte));
    let mut out = Vec::new();
    while out.len() < bytes {
        let control = packed.next()?;
        if control < 32 {
            for _ in 0..=control {
                out.push(packed.next()? as u8);
            }
            continue;
        }
        let length = 2 + (control >> 5) + if control >> 5 == 7 { packed.next()? } else { 0 };
        let back = (control & 31) * 256 + packed.next()? + 1;
        for _ in 0..length {
            out.push(out[out.len().checked_sub(back)?]);
        }
    }
    out.truncate(bytes);
    Some(out)
}

#[test]
fn packed_layers_unpack_as_the_plainest_reader_does() {
    fuzz(1500, |rng| {
        let most = if rng.u8(..50) == 0 { 600_000 } else { 2000 };
        let bytes = rng.usize(1..most);
        let mut packed = random_lzf(rng, bytes);
        if rng.bool() {
            mutate(rng, &mut packed, 40);
        }
        let dump = |string: Vec<u8>| dump_of(bytes as u64 * 8, 3, &string);
        let ours =
            import(&dump(packed_string(&packed, bytes as u64)), REDIS, &Resources::default());
        let Some(plain) = unpack_plainly(&packed, bytes) else {
            assert!(matches!(ours, Err(Error::File(_))), "{ours:?}");
            return false;
        };
        assert_eq!(ours.unwrap().digest(), imported(&dump(plain_string(&plain)), REDIS).digest());
        true
    });
}
