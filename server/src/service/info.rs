//! What a reply tells of a filter or a template.

use bloomsmith_filter::{BaseStats, LayerStats, Load, Part, Spec};
use xxhash_rust::xxh3::xxh3_128;

use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Name, Policy, Prefix, Record, Template, Uid, WallTime};
use crate::store::{FilterEntry, Store, Usage};

#[derive(Serialize, Deserialize)]
pub(crate) struct FilterInfo {
    pub(crate) name: Name,
    pub(crate) uid: Uid,
    pub(crate) spec: Spec,
    /// Which part this describes. Once parts are joined, only its count holds.
    pub(crate) part: Part,
    /// The capacity or the bits of all parts together.
    whole_amount: u64,
    pub(crate) policy: Policy,
    pub(crate) size_bytes: u64,
    pub(crate) reserved_bytes: u64,
    pub(crate) load: Load,
    pub(crate) layers: Vec<LayerStats>,
    pub(crate) bases: Vec<BaseStats>,
    /// Only on request, since it reads every bit.
    pub(crate) digest: Option<[u8; 16]>,
    pub(crate) damage: Option<String>,
    pub(crate) created: Option<WallTime>,
    pub(crate) written: Option<WallTime>,
    pub(crate) expires: Option<WallTime>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TemplateInfo {
    pub(crate) prefix: Prefix,
    pub(crate) template: Template,
    pub(crate) usage: Option<Usage>,
}

impl FilterInfo {
    /// Blocks.
    pub(super) fn read(store: &Store, name: Name, entry: &FilterEntry) -> Self {
        let filter = &entry.filter;
        let record = entry.record();
        let size_bytes = filter.size_bytes();
        let damage = entry.damage();
        let promised_bytes = if damage.is_some() { 0 } else { entry.promised_bytes() };
        let known = |time| Some(time).filter(|&time| time > 0);
        let last_moment = store.manifest.catalog(Catalog::time);
        Self {
            name,
            uid: entry.uid,
            spec: record.spec,
            part: record.part(),
            whole_amount: record.whole_spec().size.amount(),
            policy: record.policy,
            size_bytes,
            reserved_bytes: promised_bytes.saturating_sub(size_bytes),
            load: filter.load(),
            layers: filter.layers(),
            bases: filter.bases(),
            digest: None,
            damage,
            created: known(record.life.created),
            written: known(record.life.written.max(entry.written(store.wall_time()))),
            expires: record.expires_at().map(|time| last_moment.wall_time_at(time)),
        }
    }

    /// Of a filter that has gone since its first part had `record`, as if it were empty.
    pub(super) fn stand_in(name: Name, record: Record) -> Self {
        Self {
            name,
            uid: record.uid,
            spec: record.whole_spec(),
            part: record.part(),
            whole_amount: record.whole_spec().size.amount(),
            policy: record.policy,
            size_bytes: 0,
            reserved_bytes: 0,
            load: Load { estimated_count: 0, estimated_fp_rate: 0.0, over_capacity: false },
            layers: Vec::new(),
            bases: Vec::new(),
            digest: None,
            damage: None,
            created: None,
            written: None,
            expires: None,
        }
    }

    /// Of the whole filter that has these parts, in order. None without any.
    pub(super) fn of_parts(parts: Vec<Self>) -> Option<Self> {
        let load = load_of_parts(parts.iter().map(|part| part.load));
        let digests: Option<Vec<_>> = parts.iter().map(|part| part.digest).collect();
        let digest = digests.map(|digests| match digests[..] {
            [only] => only,
            _ => xxh3_128(digests.as_flattened()).to_le_bytes(),
        });
        let mut parts = parts.into_iter();
        let first = parts.next()?;
        let mut whole =
            Self { spec: first.spec.with_amount(first.whole_amount), load, digest, ..first };
        for part in parts {
            whole.size_bytes += part.size_bytes;
            whole.reserved_bytes += part.reserved_bytes;
            whole.layers.extend(part.layers);
            whole.bases.extend(part.bases);
            whole.damage = whole.damage.or(part.damage);
            whole.written = whole.written.max(part.written);
        }
        Some(whole)
    }
}

/// A key is asked of one part, so the rate is the mean of theirs.
pub(super) fn load_of_parts(parts: impl ExactSizeIterator<Item = Load> + Clone) -> Load {
    Load {
        estimated_count: parts
            .clone()
            .map(|load| load.estimated_count)
            .fold(0, u64::saturating_add),
        estimated_fp_rate: parts.clone().map(|load| load.estimated_fp_rate).sum::<f64>()
            / parts.len() as f64,
        over_capacity: parts.into_iter().any(|load| load.over_capacity),
    }
}

impl TemplateInfo {
    pub(super) fn read(store: &Store, prefix: Prefix, template: Template) -> Self {
        Self { usage: Some(store.room.usage(&prefix)), prefix, template }
    }

    /// Those whose prefix `is_wanted`, in order.
    pub(super) fn read_all(store: &Store, is_wanted: impl Fn(&str) -> bool) -> Vec<Self> {
        store.manifest.catalog(|catalog| {
            let wanted =
                catalog.templates().iter().filter(|(prefix, _)| is_wanted(prefix.as_str()));
            wanted.map(|(prefix, template)| Self::read(store, prefix.clone(), *template)).collect()
        })
    }

    /// How near it is to the nearer of its bounds, from 0 to 1. None if it has none.
    pub(crate) fn fill(&self) -> Option<f64> {
        let (usage, bounds) = (self.usage?, self.template.bounds);
        let pairs = [(usage.filters, bounds.max_filters), (usage.bytes, bounds.max_total_bytes)];
        let shares =
            pairs.into_iter().filter_map(|(used, most)| Some(used as f64 / most?.get() as f64));
        shares.reduce(f64::max)
    }
}
