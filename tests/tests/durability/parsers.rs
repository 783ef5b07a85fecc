//! The readers of frames, records and the catalog, on bytes that no server wrote. Checksums are
//! often made right, so that the bytes reach the code behind them.

use bloomsmith::catalog::Uid;
use bloomsmith_filter::Header;
use fastrand::Rng;
use serde_json::Value;

use crate::durability::layout::{self, BLOCK};
use crate::durability::machine::{Files, Machine, Shortcuts};
use crate::durability::{golden, seeds};

const BUDGET: u64 = 4 << 20;
const EDGES: [u64; 9] = [0, 1, 2, 47, 255, 1 << 31, u32::MAX as u64, u64::MAX - 1, u64::MAX];

/// Whatever opens must also work, and no read may be sized by more than the file's real length.
fn try_each(count: u64, change: impl Fn(&mut Rng, &mut Files)) {
    let sound = golden::write();
    let mut opened = 0;
    for seed in seeds(count) {
        let mut files = sound.clone();
        change(&mut Rng::with_seed(seed), &mut files);
        let machine = Machine::with_files(&files);
        let opening = machine.open_within(BUDGET);
        let longest = files.values().map(Vec::len).fold(Header::MAX_BYTES, usize::max);
        assert!(machine.disk.largest_read() <= longest + BLOCK, "seed {seed}");
        if let Ok(store) = opening {
            let digests = store.digests();
            if store.checkpoints.run().and_then(|()| store.close()).is_ok() {
                let again = machine.open_within(BUDGET).unwrap().digests();
                // A changed catalog can give two filters one file, which then goes with either.
                assert!(
                    again.iter().all(|(name, it)| it.is_err() || digests[name] == *it),
                    "{seed}"
                );
            }
            opened += 1;
        }
    }
    assert!(opened > 0);
    println!("{} directories, of which {opened} opened", seeds(count).count());
}

fn noise(rng: &mut Rng, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; rng.usize(..=most)];
    rng.fill(&mut bytes);
    bytes
}

fn edge(rng: &mut Rng) -> u64 {
    rng.choice(EDGES).unwrap()
}

fn last_segment(files: &Files) -> u64 {
    files.keys().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).max().unwrap()
}

#[test]
fn files_with_parts_replaced_moved_or_cut() {
    try_each(200, |rng, files| {
        for _ in 0..rng.usize(1..=3) {
            let donor = rng.choice(files.values()).unwrap().clone();
            let file = rng.choice(files.values_mut()).unwrap();
            let unit = rng.choice([1, BLOCK]).unwrap();
            let start = rng.usize(..=file.len()) / unit * unit;
            let ends = [start, rng.usize(start..=file.len()), file.len()];
            let parts = [Vec::new(), donor, noise(rng, 9000)];
            file.splice(start..rng.choice(ends).unwrap(), rng.choice(parts).unwrap());
        }
    });
}

#[test]
fn sound_frame_headers_with_any_length() {
    try_each(100, |rng, files| {
        let last = last_segment(files);
        let (number, name) =
            rng.choice([(0, "catalog".into()), (last, layout::segment(last))]).unwrap();
        let file = files.get_mut(&name).unwrap();
        let offset = rng.usize(..file.len()) / BLOCK * BLOCK;
        let header = layout::header(number, 1, offset, edge(rng) as u32, &[]);
        file[offset..][..header.len()].copy_from_slice(&header);
    });
}

#[test]
fn sound_frames_of_any_records() {
    let base_lines = golden::body_of_kind(4);
    try_each(300, |rng, files| {
        let mut payload = Vec::new();
        for _ in 0..rng.usize(..4) {
            let mut body = noise(rng, 100);
            let kind = rng.u32(1..=4);
            if kind == 4 && rng.u8(..4) > 0 {
                body = base_lines.clone();
                // The base, the first line and the layer.
                body[rng.usize(..73)] = edge(rng) as u8;
            } else if kind == 3 && rng.u8(..4) > 0 {
                body.truncate(body.len() / 10 * 10);
                body.chunks_mut(10).for_each(|spot| spot[1..4].fill(0));
            } else if rng.u8(..4) > 0 {
                let keys = body.len() / 17;
                body.truncate(keys * 16);
                body.extend((0..keys).map(|_| edge(rng) as u8));
            }
            let length = if rng.u8(..8) > 0 { body.len() as u32 } else { edge(rng) as u32 };
            let uid = Uid::from_u128(rng.u128(..8));
            let slot = edge(rng) * rng.u64(..2);
            payload.extend(layout::record(uid, slot, kind, length, &body));
        }
        if rng.u8(..8) == 0 {
            payload.extend(noise(rng, 60));
        }
        let last = last_segment(files);
        files.insert(layout::segment(last), layout::file(last, 1, &[payload]));
    });
}

#[test]
fn sound_frames_of_any_json() {
    try_each(400, |rng, files| {
        let catalog = &files["catalog"];
        let mut payloads: Vec<_> =
            layout::payloads(catalog).into_iter().map(|at| catalog[at].to_vec()).collect();
        payloads.retain(|payload| !payload.is_empty());
        let at = if rng.bool() { 0 } else { rng.usize(..payloads.len()) };
        match rng.u8(..10) {
            0 => payloads[at] = noise(rng, 50),
            1 => payloads[at] = vec![b'['; 10_000],
            2 => drop(payloads.remove(at)),
            3 => rng.shuffle(&mut payloads[1..]),
            _ => {
                let mut json = serde_json::from_slice(&payloads[at]).unwrap();
                alter(rng, &mut json);
                payloads[at] = json.to_string().into();
            }
        }
        files.insert("catalog".into(), layout::file(0, 1, &payloads));
    });
}

/// Changes one value, most often to another of its type.
fn alter(rng: &mut Rng, json: &mut Value) {
    match json {
        _ if rng.u8(..20) == 0 => *json = Value::Null,
        Value::Object(fields) if !fields.is_empty() => {
            let field = rng.choice(fields.values_mut()).unwrap();
            alter(rng, field);
        }
        Value::Array(items) if !items.is_empty() => {
            let item = rng.choice(items).unwrap();
            alter(rng, item);
        }
        Value::String(text) => *text = Uid::from_u128(rng.u128(..8)).to_string(),
        _ => *json = edge(rng).into(),
    }
}
