//! Which filter each name meant, and when.
//!
//! No name gets an earlier uid back. So between two replies that gave one uid, the name meant
//! that filter throughout, whatever calls without a reply were doing meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Findings;
use crate::history::{Forgetting, History, Span};

pub(super) struct Names<'a> {
    history: &'a History,
    /// For each name and uid, from the end of its first sighting to the start of its last.
    tenures: BTreeMap<&'a str, BTreeMap<&'a str, Span>>,
}

impl<'a> Names<'a> {
    pub(super) fn of(history: &'a History) -> Self {
        let mut tenures = BTreeMap::<_, BTreeMap<_, _>>::new();
        for seen in &history.sightings {
            let Some(uid) = seen.uid.as_deref() else { continue };
            let unseen = Span { begin: Duration::MAX, end: Duration::ZERO };
            let tenure = tenures.entry(&*seen.name).or_default().entry(uid).or_insert(unseen);
            tenure.begin = tenure.begin.min(seen.span.end);
            tenure.end = tenure.end.max(seen.span.begin);
        }
        Self { history, tenures }
    }

    /// The uid of the filter that a successful call on `name` met, if that is certain.
    pub(super) fn meaning(&self, name: &str, span: Span) -> Option<&'a str> {
        let tenures = self.tenures.get(name)?;
        let is_first = || self.forgettings(name).all(|it| span.precedes(it.span));
        let first = tenures.iter().min_by_key(|(_, tenure)| tenure.begin);
        let first = first.filter(|(_, tenure)| {
            let sighted = Span { begin: tenure.begin, end: tenure.begin };
            is_first() && self.forgettings(name).all(|it| sighted.precedes(it.span))
        });
        self.held(name, span).or(first.map(|(uid, _)| *uid))
    }

    /// The uid that `name` had both before and after `span`.
    fn held(&self, name: &str, span: Span) -> Option<&'a str> {
        let mut tenures = self.tenures.get(name)?.iter();
        tenures.find(|(_, it)| it.begin < span.begin && span.end < it.end).map(|(uid, _)| *uid)
    }

    fn forgettings(&self, name: &str) -> impl Iterator<Item = &Forgetting> {
        self.history.forgettings.iter().filter(move |it| it.name == name)
    }

    pub(super) fn check(&self, findings: &mut Findings) {
        for forgetting in &self.history.forgettings {
            let uid = self.held(&forgetting.name, forgetting.span);
            findings
                .require(uid.is_none(), || format!("promise 1: {uid:?} outlived {forgetting:?}"));
        }
        for later in &self.history.sightings {
            let held = self.held(&later.name, later.span);
            findings.require(held.is_none() || held == later.uid.as_deref(), || {
                format!("promise 1: {held:?} came back after {later:?}")
            });
            let earlier = (self.history.sightings.iter())
                .filter(|it| {
                    it.name == later.name && it.uid.is_some() && it.span.precedes(later.span)
                })
                .max_by_key(|it| it.span.begin);
            let Some(earlier) = earlier.filter(|it| it.uid != later.uid) else { continue };
            let between = Span { begin: earlier.span.begin, end: later.span.end };
            let explains = |it: &Forgetting| {
                it.span.overlaps(between) && (it.frees_name || later.uid.is_some())
            };
            findings.require(self.forgettings(&later.name).any(explains), || {
                format!("promise 1: a filter was lost between {earlier:?} and {later:?}")
            });
        }
    }
}
