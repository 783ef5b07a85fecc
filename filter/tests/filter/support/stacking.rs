//! Filters with bases, which need the keys themselves and not their hashes.

use std::ops::Range;

use bloomsmith_filter::{Error, Filter, MergeReport, MergeRules, Spec, WhenTooFull};

use super::TestClock;

pub const STACK: MergeRules = MergeRules { stack: true, source_uid: None, target_uid: None };

/// Stacking between filters that know each other, as a server's do.
pub fn between(target_uid: usize, source_uid: usize) -> MergeRules {
    MergeRules {
        target_uid: Some(target_uid as u128),
        source_uid: Some(source_uid as u128),
        ..STACK
    }
}

pub fn force_by(target: &Filter, source: &Filter, rules: MergeRules) -> Result<MergeReport, Error> {
    target.prepare_merge_by(source, rules, WhenTooFull::Force)?.apply()
}

pub fn holds(filter: &Filter, ints: Range<u64>) -> bool {
    !filter.contains_all(ints).unwrap().contains(&false)
}

pub fn lacks(filter: &Filter, ints: Range<u64>) -> bool {
    !filter.contains_all(ints).unwrap().contains(&true)
}

pub fn rate_of(filter: &Filter) -> f64 {
    filter.load().estimated_fp_rate
}

impl TestClock {
    pub fn filled(&self, spec: Spec, ints: Range<u64>) -> Filter {
        let filter = self.filter(spec);
        filter.add_all(ints).unwrap();
        filter
    }
}
