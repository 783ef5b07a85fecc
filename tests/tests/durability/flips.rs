//! Each byte of a small data directory changed in turn, and each file cut short or removed.

use std::collections::BTreeMap;

use bloomsmith::catalog::Uid;
use bloomsmith::store::OpenError;
use bloomsmith_filter::Spec;

use crate::durability::layout::{self, BLOCK};
use crate::durability::machine::{Files, Machine, Shortcuts, hashes, name, seeded};
use crate::durability::{assert_says, setting};

/// Filters with a file each, two segments of log, a base in a file and one in the log, and events in
/// the catalog.
pub struct Sample {
    pub files: Files,
    pub uids: BTreeMap<String, Uid>,
    pub digests: BTreeMap<String, Result<[u8; 16], String>>,
    /// The filter of each file of bits.
    pub owners: BTreeMap<String, String>,
    is_clean: bool,
}

impl Sample {
    pub fn new(is_clean: bool) -> Self {
        let machine = Machine::new(0);
        let spec = Spec::raw(512, 2);
        let store = machine.open();
        let mut uids = BTreeMap::new();
        let mut owners = BTreeMap::new();
        for filter in ["a", "b"] {
            uids.insert(filter.into(), store.create(filter, spec).unwrap());
            store.add_keys(filter, 0..5).unwrap();
            if filter == "b" {
                store.stack_on(filter, &machine.filter(seeded(spec), 100..105)).unwrap();
            }
            store.checkpoints.run().unwrap();
            owners.insert(machine.names_ending(".bits").pop().unwrap(), filter.into());
        }
        store.add_keys("a", 5..7).unwrap();
        machine.disk.crash();

        let store = machine.open();
        uids.insert("c".into(), store.create("c", spec).unwrap());
        store
            .bits
            .add(&store.filters.get(&name("b")).unwrap(), &hashes(&spec, 7..9), None)
            .unwrap();
        let base = machine.filter(seeded(spec), 105..110);
        store.take_base(&store.filters.get(&name("c")).unwrap(), &base).unwrap();
        store.add_keys("c", 9..11).unwrap();
        store.add_keys("a", 11..12).unwrap();
        if is_clean {
            store.close().unwrap();
        }
        Self { files: machine.disk.files(), uids, digests: store.digests(), owners, is_clean }
    }

    pub fn last_segment(&self) -> &str {
        self.files.keys().rfind(|name| name.ends_with(".log")).unwrap()
    }

    /// The filters that report damage when `file` holds `bytes`, or `None` if nothing opens. Any
    /// other must give the right answers.
    pub fn damaged_by(&self, file: &str, bytes: Option<&[u8]>) -> Option<Vec<String>> {
        let mut files = self.files.clone();
        files.remove(file);
        files.extend(bytes.map(|bytes| (file.into(), bytes.into())));
        let path = format!("/sim/{file}");
        let digests = match Machine::with_files(&files).try_open() {
            Ok(store) => store.digests(),
            Err(error) => {
                assert!(file == "catalog" && matches!(error, OpenError::Damaged(_)), "{error}");
                assert_says(error, &[&path, "restore a backup"]);
                return None;
            }
        };
        assert!(digests.keys().eq(self.digests.keys()), "{file}: {digests:?}");
        let wrong = digests.into_iter().filter(|(name, digest)| *digest != self.digests[name]);
        let explained = wrong.map(|(name, digest)| {
            assert_says(digest.expect_err("wrong answers"), &[&path, "restore it from a backup"]);
            name
        });
        Some(explained.collect())
    }

    /// What a flip must damage, unless it is the one that looks like a torn write.
    fn expected(&self, file: &str, offset: usize) -> Option<Option<Vec<String>>> {
        if let Some(owner) = self.owners.get(file) {
            return Some(Some(vec![owner.clone()]));
        }
        let bytes = &self.files[file];
        let payloads = layout::payloads(&self.files[file]);
        let frame =
            payloads.iter().find(|it| (it.start - layout::HEADER..it.end).contains(&offset));
        let is_last =
            frame == payloads.last() && (file == "catalog" || file == self.last_segment());
        match frame {
            None => Some(Some(Vec::new())),
            Some(seal) if seal.is_empty() && is_last => Some(Some(Vec::new())),
            Some(_) if file == "catalog" => Some(None),
            Some(_) if is_last && !self.is_clean => None,
            Some(payload) => {
                let records = layout::records(bytes, payload);
                let is_in_a_body = records.iter().any(|(_, body)| body.contains(&offset));
                let is_touched = |uid: &Uid| !is_in_a_body || records.iter().any(|it| it.0 == *uid);
                let touched = self.uids.iter().filter(|(_, uid)| is_touched(uid));
                Some(Some(touched.map(|(name, _)| name.clone()).collect()))
            }
        }
    }

    /// Most bytes are padding, of which only some are tried by default.
    fn flip_each_byte(&self) {
        let stride = setting("DURABILITY_PADDING_STRIDE", 211) as usize;
        let mut flips = 0;
        for (file, bytes) in &self.files {
            for offset in 0..bytes.len() {
                let Some(expected) = self.expected(file, offset) else { continue };
                let is_padding =
                    bytes[offset..].iter().take(BLOCK - offset % BLOCK).all(|&it| it == 0);
                if expected == Some(Vec::new()) && offset % stride != 0 && is_padding {
                    continue;
                }
                let mut flipped = bytes.clone();
                flipped[offset] ^= 1 << (offset % 8);
                assert_eq!(self.damaged_by(file, Some(&flipped)), expected, "{file} at {offset}");
                flips += 1;
            }
        }
        assert!(flips > 0, "no byte was flipped");
        let total: usize = self.files.values().map(Vec::len).sum();
        println!("{flips} of {total} bytes flipped, clean stop: {}", self.is_clean);
    }
}

#[test]
fn any_flip_after_a_clean_stop_is_harmless_or_fails_just_the_filters_that_it_may_touch() {
    Sample::new(true).flip_each_byte();
}

#[test]
fn so_is_any_flip_after_a_kill_but_in_the_last_write() {
    Sample::new(false).flip_each_byte();
}

#[test]
fn any_missing_file_is_noticed() {
    for sample in [true, false].map(Sample::new) {
        for file in sample.files.keys() {
            assert_ne!(sample.damaged_by(file, None), Some(Vec::new()), "{file}");
        }
    }
}

#[test]
fn a_file_that_is_cut_short_or_ends_in_zeros_is_not_taken_for_a_torn_write() {
    for sample in [true, false].map(Sample::new) {
        for (file, bytes) in &sample.files {
            let may_be_torn =
                !sample.is_clean && (file == "catalog" || file == sample.last_segment());
            let lengths = (0..bytes.len()).filter(|at| [0, 1, 40, 50, 114].contains(&(at % BLOCK)));
            for length in lengths.filter(|_| !may_be_torn) {
                let mut bytes = bytes.clone();
                sample.damaged_by(file, Some(&bytes[..length]));
                bytes[length..].fill(0);
                sample.damaged_by(file, Some(&bytes));
            }
        }
    }
}
