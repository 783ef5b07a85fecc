//! Data directories as releases wrote them. Each must open whole for ever, so none is changed or
//! removed. When what is written changes, `DURABILITY_NEW_GOLDEN=NAME` adds one, whose name must
//! sort last.

use std::fs;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use bloomsmith::catalog::{
    Bounds, Change, ClaimChange, Command, Moment, Policy, PolicyEdit, Prefix, Record, Template, Uid,
};
use bloomsmith::store::Store;
use bloomsmith_filter::{Growth, KeyHash, Spec};

use crate::durability::layout::{self, VERSION};
use crate::durability::machine::{Files, Machine, Shortcuts, hashes, kinds, name, seeded, upload};

const FILTERS: [&str; 5] = ["plain", "grown", "windowed", "guava", "seeded"];

const DIGESTS: [(&str, u128); 8] = [
    ("cleared", 0x99aa06d3014798d86001c324468d497f),
    ("grown", 0xe9f0818e3dd13e7a01ccc225eb33c3e0),
    ("guava", 0xb038d532ae976708013aca00968f0bcc),
    ("imported", 0xe87a2af5b1932984e7d256a326a97036),
    ("integers", 0x99aa06d3014798d86001c324468d497f),
    ("plain", 0xbc73af178eff87f3b66aa78a36f2eb54),
    ("seeded", 0xd4b8b3af49ba94e6979ac0a1700a30ed),
    ("windowed", 0x144e600282bc31ddb20a619665ea9dcd),
];

/// Of the filters that directories have had since version 2.
const DIGESTS_WITH_BASES: [(&str, u128); 2] = [
    ("redis", 0x2ef7405a950d5da5b4eada39579987a5),
    ("stacked", 0xd29c7256fd4250681f0d48a6e4b6b805),
];

const POLICY: Policy = Policy {
    ttl_millis: NonZeroU64::new(9000),
    idle_ttl_millis: NonZeroU64::new(8000),
    max_bytes: NonZeroU64::new(1 << 20),
    is_protected: true,
};

fn template() -> Template {
    let bounds =
        Bounds { max_filters: NonZeroU64::new(5), max_total_bytes: NonZeroU64::new(1 << 30) };
    Template { spec: kinds()[0], policy: POLICY, bounds }
}

/// Leaves the template `t:`, and gives the filter `integers` a policy.
fn write_rules(machine: &Machine, store: &Store) {
    let prefix = |text| Prefix::new(text).unwrap();
    let uid = machine.new_id();
    let edit = PolicyEdit {
        ttl_millis: POLICY.ttl_millis.map(u64::from),
        idle_ttl_millis: POLICY.idle_ttl_millis.map(u64::from),
        max_bytes: POLICY.max_bytes.map(u64::from),
        is_protected: Some(POLICY.is_protected),
        when_full: None,
    };
    let time = Change::Time(Moment { running: 1000, wall: 1_800_000_000_000 });
    store.changes.apply(&[time], None).unwrap();
    for command in [
        Command::SetTemplate { prefix: prefix("t:"), template: template() },
        Command::SetTemplate { prefix: prefix("gone:"), template: template() },
        Command::DeleteTemplate { prefix: prefix("gone:") },
        Command::CreateByTemplate { name: name("t:1"), uid },
        Command::Renew { name: name("t:1"), uid },
        Command::NoteWritten { name: name("t:1"), uid, time: 1_800_000_060_000 },
        Command::Expire { name: name("t:1"), uid },
        Command::Update { name: name("integers"), edit },
    ] {
        store.changes.apply(&[Change::Command(command)], None).unwrap();
    }
}

/// Every kind of filter in a file and in the log, and every kind of event, ended by a kill.
pub fn write() -> Files {
    let machine = Machine::new(0);
    let store = machine.open();
    let fifth = seeded(Spec::capacity(300, 0.001).degrade());
    for (filter, spec) in FILTERS.into_iter().zip(kinds().into_iter().chain([fifth])) {
        store.create(filter, spec).unwrap();
        store.add_keys(filter, 0..100).unwrap();
    }
    store.create("integers", Spec::raw(512, 3).int64()).unwrap();
    store.checkpoints.run().unwrap();
    store.close().unwrap();

    let store = machine.open();
    store.add_keys("grown", 100..150).unwrap();
    store.create("stacked", Spec::capacity(100, 0.01)).unwrap();
    store.add_keys("stacked", 0..50).unwrap();
    store.stack_on("stacked", &machine.filter(kinds()[2], 50..100)).unwrap();
    store.checkpoints.run().unwrap();
    let spool = upload(&store, &machine.filter(kinds()[3], 0..50)).unwrap();
    store.import(name("staged"), spool).unwrap();
    let new_name = name("imported");
    let new_uid = machine.new_id();
    let rename = Command::Rename { name: name("staged"), expected: None, new_name, replace: false };
    store.execute(rename).unwrap();
    for filter in ["cleared", "deleted"] {
        store.create(filter, kinds()[0]).unwrap();
        store.add_keys(filter, 0..5).unwrap();
    }
    store.execute(Command::Clear { name: name("cleared"), expected: None, new_uid }).unwrap();
    let uid = machine.new_id();
    let spec = kinds()[0];
    let create =
        Command::Create { name: name("brief"), record: Record::new(uid, spec), or_keep: true };
    let delete = Command::Delete { name: name("deleted"), expected: None };
    let claim = ClaimChange::Set { uid, bytes: 4096, tenure: 1, keys: 100 };
    let batch = [Change::Command(create), Change::Command(delete), Change::Claim(claim)];
    store.changes.apply(&batch, None).unwrap();
    store.delete("brief").unwrap();
    write_rules(&machine, &store);
    store.merge_in("plain", &machine.filter(kinds()[0], 300..350)).unwrap();
    store.stack_on("stacked", &machine.filter(kinds()[3], 100..150)).unwrap();
    store.import(name("redis"), upload(&store, &machine.filter_from_redis()).unwrap()).unwrap();
    store.add_keys("redis", 100..150).unwrap();
    let stacked = store.filters.get(&name("stacked")).unwrap();
    store.take_base(&stacked, &machine.filter(fifth, 150..200)).unwrap();
    for filter in FILTERS {
        let entry = store.filters.get(&name(filter)).unwrap();
        store.bits.add(&entry, &hashes(entry.filter.spec(), 100..250), None).unwrap();
    }
    store.bits.flush().unwrap();
    machine.disk.files()
}

/// The body of the first record of this kind that [`write`] logs.
pub fn body_of_kind(kind: u8) -> Vec<u8> {
    let (_, bytes) = write().into_iter().rfind(|(name, _)| name.ends_with(".log")).unwrap();
    let payloads = layout::payloads(&bytes);
    let mut records = payloads.iter().flat_map(|payload| layout::records(&bytes, payload));
    let (_, body) = records.find(|(_, body)| bytes[body.start - 16] == kind).unwrap();
    bytes[body].to_vec()
}

fn assert_whole(store: &Store, has_bases: bool) {
    assert!(FILTERS.iter().all(|filter| store.has(filter, 0..250)));
    assert!(store.has("plain", 300..350) && store.has("imported", 0..50));
    assert!(store.filters.get(&name("grown")).unwrap().filter.layers().len() > 1);
    let mut digests = DIGESTS.to_vec();
    if has_bases {
        assert!(store.has("stacked", 0..200) && store.has("redis", 0..150));
        let bases = |filter| store.filters.get(&name(filter)).unwrap().filter.bases().len();
        assert_eq!([bases("stacked"), bases("redis")], [3, 2]);
        digests.extend(DIGESTS_WITH_BASES);
    }
    let digests = digests.iter().map(|&(name, digest)| (name.into(), Ok(digest.to_be_bytes())));
    assert_eq!(store.digests(), digests.collect());
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability/golden")
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn read(directory: &Path) -> Files {
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    entries(directory).iter().map(|path| (name(path), fs::read(path).unwrap())).collect()
}

#[test]
fn every_golden_directory_opens_whole() {
    let directories = entries(&root());
    assert!(!directories.is_empty());
    for directory in directories {
        let machine = Machine::with_files(&read(&directory));
        let store = machine.open();
        let has_bases = directory >= root().join("v2");
        assert_whole(&store, has_bases);
        store.checkpoints.run().unwrap();
        machine.disk.power_cut();
        assert_whole(&machine.open(), has_bases);
    }
}

#[test]
fn policies_and_templates_outlast_the_release_that_stored_them() {
    let store = Machine::with_files(&read(&root().join("v1-tenants"))).open();
    store.manifest.catalog(|catalog| {
        let after_an_add = |filter| {
            let create = Command::CreateByTemplate { name: name(filter), uid: Uid::max() };
            catalog.check(&create, Moment::default()).unwrap().record.unwrap()
        };
        assert_eq!(after_an_add("integers").policy, POLICY);
        let made = after_an_add("t:2");
        let stored = Spec { growth: Growth::Steep, ..template().spec };
        assert_eq!((made.spec, made.policy), (stored, POLICY));
    });
}

#[test]
fn this_release_writes_the_newest_golden_directory() {
    let written = write();
    if let Ok(new) = std::env::var("DURABILITY_NEW_GOLDEN") {
        fs::create_dir(root().join(&new)).unwrap();
        written
            .iter()
            .for_each(|(name, bytes)| fs::write(root().join(&new).join(name), bytes).unwrap());
    }
    let golden = read(entries(&root()).last().unwrap());
    assert!(written.keys().eq(golden.keys()), "{:?}", written.keys());
    written.iter().for_each(|(name, bytes)| assert!(*bytes == golden[name], "{name} differs"));
}

#[test]
fn frames_and_records_are_as_documented() {
    for (name, bytes) in write().iter().filter(|(name, _)| !name.ends_with(".bits")) {
        let number = name.strip_suffix(".log").map_or(0, |number| number.parse().unwrap());
        let payloads = layout::payloads(bytes);
        let contents: Vec<_> = payloads.iter().map(|at| &bytes[at.clone()]).collect();
        let mut expected = layout::file(number, VERSION, &contents);
        expected.resize(expected.len().max(bytes.len()), 0);
        assert!(expected == *bytes, "{name}");
        for payload in payloads.iter().filter(|_| number > 0) {
            for (uid, body) in layout::records(bytes, payload) {
                let stored = &bytes[body.start - layout::HEADER..body.end];
                let slot = u64::from_le_bytes(*stored[16..].first_chunk().unwrap());
                let kind = stored[24].into();
                let length = body.len() as u32;
                assert!([1, 3, 4].contains(&kind));
                assert_eq!(layout::record(uid, slot, kind, length, &bytes[body]), stored);
            }
        }
    }
}

#[test]
fn keys_and_spots_are_as_documented() {
    for (hash_count, kind) in [(8, 3), (9, 1)] {
        let machine = Machine::new(0);
        let spec = Spec::raw(77 * 512, hash_count);
        let store = machine.open();
        let mut body = Vec::new();
        let uid = store.create("f", spec).unwrap();
        store.add_keys("f", 0..100).unwrap();
        KeyHash::write_all(&hashes(&spec, 0..100), &mut body);
        match kind {
            1 => body.extend([0; 100]),
            _ => body = body.as_chunks().0.iter().flat_map(|it| layout::spot(it, 77)).collect(),
        }
        let record = layout::record(uid, 0, kind, body.len() as u32, &body);
        assert_eq!(
            machine.disk.read(&layout::segment(1)).unwrap(),
            layout::file(1, VERSION, &[record])
        );
    }
}

#[test]
fn the_lines_of_a_base_are_as_documented() {
    let machine = Machine::new(0);
    let store = machine.open();
    let spec = Spec::raw(512, 3);
    let uid = store.create("f", spec).unwrap();
    let target = store.filters.get(&name("f")).unwrap();
    let copy = store.take_base(&target, &machine.filter(seeded(spec), 0..10)).unwrap();
    store.bits.flush().unwrap();
    let (layer, _) = copy.replication().written_layers()[0];
    let line = copy.replication().read_lines(&layer, 0..1);
    let body = [&layer.base.unwrap().to_bytes()[..], &[0; 8 + 1], &line].concat();
    let record = layout::record(uid, 0, 4, 64 + 8 + 1 + 64, &body);
    assert_eq!(
        machine.disk.read(&layout::segment(1)).unwrap(),
        layout::file(1, VERSION, &[record])
    );
}
