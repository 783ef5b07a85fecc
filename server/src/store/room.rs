//! The memory that filters take or were promised, in all and for each template.
//!
//! The budget counts what is allocated, and stops anything that does not fit. This decides what may
//! be promised or may grow, so only whoever decides a change asks it. A directory whose promises
//! exceed the budget therefore opens, and a replica takes what its writer has decided.

use std::collections::BTreeMap;
use std::sync::Arc;

use bloomsmith_filter::{Budget, Error as FilterError};
use bytesize::ByteSize;
use parking_lot::Mutex;

use serde::{Deserialize, Serialize};

use super::entry::{Charge, FilterEntry, Listing};
use super::manifest_file::ManifestFile;
use crate::catalog::{Bounds, Claims, Name, Prefix, Record, longest_prefix};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};

pub struct Room {
    manifest: Arc<ManifestFile>,
    budget: Budget,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    /// Of all charges and holds.
    size: u64,
    bytes: u64,
    /// Has the prefixes that the charges were counted under.
    by_template: BTreeMap<Prefix, Usage>,
    held_by_template: BTreeMap<Prefix, Usage>,
}

/// What counts against a template's bounds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) filters: u64,
    pub(crate) bytes: u64,
}

/// What a change needs.
#[derive(Clone, Copy, Default)]
struct Demand {
    bytes: u64,
    /// What the budget counts of it, or is about to.
    allocated: u64,
    in_template: Usage,
}

/// How much of the limits a change may fill.
#[derive(Clone, Copy)]
enum Share {
    Whole = 1,
    Half = 2,
}

/// Room that is kept for a change, until that counts by itself or has failed.
pub(crate) struct Hold {
    room: Arc<Room>,
    demand: Demand,
    prefix: Option<Prefix>,
}

impl Room {
    pub(super) fn new(manifest: Arc<ManifestFile>, budget: Budget) -> Self {
        Self { manifest, budget, totals: Mutex::default() }
    }

    // Reading.

    /// The memory that filters take, were promised, or that writers have claimed for them.
    pub(crate) fn committed_bytes(&self) -> u64 {
        self.committed_besides(&self.totals.lock(), 0)
    }

    /// The part of that which is not allocated yet.
    pub(crate) fn reserved_bytes(&self) -> u64 {
        self.committed_bytes().saturating_sub(self.budget.used())
    }

    pub(crate) fn usage(&self, prefix: &Prefix) -> Usage {
        self.totals.lock().by_template.get(prefix).copied().unwrap_or_default()
    }

    // Asking. `limit` is the memory that every server has.

    pub(crate) fn check_fits(&self, bytes: u128, limit: u64) -> Result<()> {
        self.check_memory(self.committed_bytes(), bytes, limit)
    }

    /// For a new filter that takes or is promised `bytes`, and has `allocated` them so far.
    pub(crate) fn hold_filter(
        self: &Arc<Self>,
        name: &Name,
        record: &Record,
        bytes: u64,
        allocated: u64,
        limit: u64,
    ) -> Result<Hold> {
        let in_template = Usage { filters: 1, bytes: record.whole_bytes(bytes) };
        let demand = Demand { bytes, allocated, in_template };
        self.hold(name, demand, limit, Share::Whole)
    }

    /// For a filter that takes `new_name`, in place of `replaced`.
    pub(crate) fn hold_rename(
        self: &Arc<Self>,
        entry: &FilterEntry,
        new_name: &Name,
        replaced: Option<&FilterEntry>,
    ) -> Result<Hold> {
        let mut in_template = Usage::default();
        if let Some((name, bytes)) = name_and_bytes(entry)
            && self.template_of(&name) != self.template_of(new_name)
        {
            let whole_bytes =
                |it: &FilterEntry| Some(it.record().whole_bytes(name_and_bytes(it)?.1));
            let freed = replaced.and_then(whole_bytes).unwrap_or(0);
            in_template.filters = replaced.is_none().into();
            in_template.bytes = entry.record().whole_bytes(bytes).saturating_sub(freed);
        }
        self.hold(new_name, Demand { in_template, ..Demand::default() }, u64::MAX, Share::Whole)
    }

    /// For a filter that is about to grow to `size`, where this server decides that alone.
    pub(crate) fn hold_growth(self: &Arc<Self>, entry: &FilterEntry, size: u64) -> Result<Hold> {
        let allocated = size.saturating_sub(entry.filter.size_bytes());
        self.hold_size(entry, size, allocated, self.budget.limit(), Share::Whole)
    }

    /// For a claim of `needed` bytes, or of `ample` while there is plenty. Says which it granted.
    pub(crate) fn hold_claim(
        self: &Arc<Self>,
        entry: &FilterEntry,
        needed: u64,
        ample: u64,
        limit: u64,
    ) -> Result<(u64, Hold)> {
        let record = entry.record();
        let cap = record.policy.max_bytes.map_or(u64::MAX, u64::from);
        let ample = ample.min(cap / u64::from(record.part().count));
        if ample > needed
            && let Ok(hold) = self.hold_size(entry, ample, 0, limit, Share::Half)
        {
            return Ok((ample, hold));
        }
        Ok((needed, self.hold_size(entry, needed, 0, limit, Share::Whole)?))
    }

    /// Whether the catalog still has it.
    pub(super) fn is_counted(&self, entry: &FilterEntry) -> bool {
        // A recount takes the charge away for a moment.
        let _totals = self.totals.lock();
        entry.listing.lock().as_ref().is_some_and(|listing| listing.charge.is_some())
    }

    // Following the catalog and the filters.

    /// Counts `entry` as the filter that `name` means.
    pub(super) fn enter(&self, entry: &FilterEntry, name: Name, record: Arc<Record>) {
        self.manifest.claims(|claims| {
            let mut totals = self.totals.lock();
            totals.uncount(entry);
            entry.set_record(name, record);
            totals.count(entry, claims);
        });
    }

    pub(super) fn leave(&self, entry: &FilterEntry) {
        self.totals.lock().uncount(entry);
    }

    /// After a change to the filter's size or claim.
    pub(super) fn recount(&self, entry: &FilterEntry) {
        self.manifest.claims(|claims| {
            let mut totals = self.totals.lock();
            if totals.uncount(entry) {
                totals.count(entry, claims);
            }
        });
    }

    /// Catches what expiry, repair and merges have changed.
    pub(super) fn recount_if_stale(&self, entry: &FilterEntry) {
        let size = entry.filter.size_bytes();
        let is_stale = |listing: &Listing| {
            let unclaimed = size.max(listing.promised_bytes(&entry.filter));
            listing.charge.is_some_and(|charge| charge.size != size || charge.bytes != unclaimed)
        };
        let must_recount = entry.listing.lock().as_ref().is_some_and(is_stale);
        if must_recount {
            self.recount(entry);
        }
    }

    /// `covered` has every filter whose template may change with the prefixes.
    pub(super) fn change_prefixes(
        &self,
        covered: &[(Name, Arc<FilterEntry>)],
        change: impl FnOnce(&mut BTreeMap<Prefix, Usage>),
    ) {
        let mut totals = self.totals.lock();
        let listings = || covered.iter().map(|(_, entry)| entry.listing.lock());
        for listing in listings() {
            totals.change_usage(listing.as_ref(), Usage::subtract);
        }
        change(&mut totals.by_template);
        for listing in listings() {
            totals.change_usage(listing.as_ref(), Usage::add);
        }
    }

    fn hold_size(
        self: &Arc<Self>,
        entry: &FilterEntry,
        size: u64,
        allocated: u64,
        limit: u64,
        share: Share,
    ) -> Result<Hold> {
        let Some((name, counted)) = name_and_bytes(entry) else {
            return Ok(Hold { room: Arc::clone(self), demand: Demand::default(), prefix: None });
        };
        let bytes = size.saturating_sub(counted);
        let in_template = Usage { filters: 0, bytes: entry.record().whole_bytes(bytes) };
        let demand = Demand { bytes, allocated, in_template };
        self.hold(&name, demand, limit, share)
    }

    fn hold(
        self: &Arc<Self>,
        name: &Name,
        demand: Demand,
        limit: u64,
        share: Share,
    ) -> Result<Hold> {
        let template = self.template_of(name);
        let mut totals = self.totals.lock();
        let committed = self.committed_besides(&totals, demand.allocated);
        self.check_memory(committed, demand.bytes.into(), limit / share as u64)?;
        if let Some((prefix, bounds)) = &template {
            let mut usage = totals.by_template.get(prefix).copied().unwrap_or_default();
            usage.add(totals.held_by_template.get(prefix).copied().unwrap_or_default());
            check_bounds(prefix, *bounds, usage, demand.in_template, share)?;
            totals.held_by_template.entry(prefix.clone()).or_default().add(demand.in_template);
        }
        totals.size += demand.allocated;
        totals.bytes += demand.bytes;
        Ok(Hold { room: Arc::clone(self), demand, prefix: template.map(|(prefix, _)| prefix) })
    }

    fn check_memory(&self, committed: u64, needed: u128, limit: u64) -> Result<()> {
        let free = limit.saturating_sub(committed);
        if needed <= u128::from(free) {
            return Ok(());
        }
        let over = FilterError::OverBudget { needed, free, limit };
        match committed.saturating_sub(self.budget.used()) {
            0 => Err(over.into()),
            reserved => Err(Error::Relayed {
                reason: ErrorReason::MemoryExhausted,
                message: format!("{over}, beside {} that filters reserve", ByteSize(reserved)),
            }),
        }
    }

    /// What is allocated and in no charge belongs to imports, merges and exports in progress.
    fn committed_besides(&self, totals: &Totals, allocated: u64) -> u64 {
        let uncharged = self.budget.used().saturating_sub(totals.size).saturating_sub(allocated);
        totals.bytes.saturating_add(uncharged)
    }

    fn template_of(&self, name: &Name) -> Option<(Prefix, Bounds)> {
        self.manifest.catalog(|catalog| {
            let (prefix, template) = longest_prefix(catalog.templates(), name.as_str())?;
            Some((prefix.clone(), template.bounds))
        })
    }
}

/// The name of a filter, and the memory that is its own already.
fn name_and_bytes(entry: &FilterEntry) -> Option<(Name, u64)> {
    let listing = entry.listing.lock();
    let listing = listing.as_ref()?;
    let counted = listing.charge.map_or(listing.promised_bytes(&entry.filter), |it| it.bytes);
    Some((listing.name.clone(), counted.max(entry.filter.size_bytes())))
}

/// A template that is over a bound already refuses only what would add to it. A refusal leaves out
/// the template's use, which a scoped token may not see.
fn check_bounds(
    prefix: &Prefix,
    bounds: Bounds,
    usage: Usage,
    more: Usage,
    share: Share,
) -> Result<()> {
    let refuse = |need: String, flag: &str| {
        Err(Error::OverCap(format!(
            "the template {} has no room for {need}; see `template list`, and delete filters or \
             set the template with a higher {flag}",
            prefix.quoted()
        )))
    };
    if let Some(most) = bounds.max_filters
        && more.filters > most.get().saturating_sub(usage.filters)
    {
        return refuse(format!("another filter within its bound of {most}"), "--max-filters");
    }
    if let Some(most) = bounds.max_total_bytes
        && more.bytes > (most.get() / share as u64).saturating_sub(usage.bytes)
    {
        let [most, more] = [most.get(), more.bytes].map(ByteSize);
        return refuse(format!("{more} more within its bound of {most}"), "--max-total-bytes");
    }
    Ok(())
}

impl Totals {
    fn count(&mut self, entry: &FilterEntry, claims: &Claims) {
        let mut listing = entry.listing.lock();
        let Some(listed) = &mut *listing else { return };
        let size = entry.filter.size_bytes();
        // Its memory may be needed for the copy that is to replace it.
        let promised =
            if entry.damage().is_some() { 0 } else { listed.promised_bytes(&entry.filter) };
        let claimed = claims.get(entry.uid).map_or(0, |claim| claim.bytes);
        let bytes = size.max(promised).max(claimed);
        listed.charge = Some(Charge { size, bytes });
        self.size += size;
        self.bytes += bytes;
        self.change_usage(listing.as_ref(), Usage::add);
    }

    /// Says whether it counted.
    fn uncount(&mut self, entry: &FilterEntry) -> bool {
        let mut listing = entry.listing.lock();
        self.change_usage(listing.as_ref(), Usage::subtract);
        let Some(charge) = listing.as_mut().and_then(|it| it.charge.take()) else { return false };
        self.size -= charge.size;
        self.bytes -= charge.bytes;
        true
    }

    fn change_usage(&mut self, listing: Option<&Listing>, change: fn(&mut Usage, Usage)) {
        let Some(Listing { name, record, charge: Some(charge), .. }) = listing else { return };
        let Some((prefix, _)) = longest_prefix(&self.by_template, name.as_str()) else { return };
        if let Some(usage) = self.by_template.get_mut(&prefix.clone()) {
            change(usage, Usage { filters: 1, bytes: record.whole_bytes(charge.bytes) });
        }
    }
}

impl Usage {
    fn add(&mut self, other: Self) {
        self.filters += other.filters;
        self.bytes += other.bytes;
    }

    fn subtract(&mut self, other: Self) {
        self.filters -= other.filters;
        self.bytes -= other.bytes;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut totals = self.room.totals.lock();
        totals.size -= self.demand.allocated;
        totals.bytes -= self.demand.bytes;
        if let Some(prefix) = &self.prefix
            && let Some(held) = totals.held_by_template.get_mut(prefix)
        {
            held.subtract(self.demand.in_template);
            if *held == Usage::default() {
                totals.held_by_template.remove(prefix);
            }
        }
    }
}
