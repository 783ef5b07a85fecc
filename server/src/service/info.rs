//! What a reply tells of a filter or a template.

use bloomsmith_filter::{BaseStats, LayerStats, Load, Spec};

use crate::catalog::{Catalog, Name, Policy, Prefix, Template, Uid, WallTime};
use crate::store::{FilterEntry, Store, Usage};

pub(crate) struct FilterInfo {
    pub(crate) name: Name,
    pub(crate) uid: Uid,
    pub(crate) spec: Spec,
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
