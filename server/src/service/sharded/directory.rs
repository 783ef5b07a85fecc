//! What names mean. Every filter has a part on the first shard, so its catalog says so for all.
//!
//! It tells of no uid under a name while a change to that name is open. So no caller can use a new
//! part before the old ones are gone.

use std::sync::Arc;

use super::sender::Patience;
use super::tasks::{Located, Location};
use crate::catalog::{Catalog, Name, Plan, Refusal};
use crate::error::{Error, Result};
use crate::service::backend::{Backend, Consistency};
use crate::store::{FilterEntry, Selected, Selection, Store};

pub(super) struct Directory {
    pub(super) store: Arc<Store>,
    pub(super) backend: Arc<Backend>,
}

impl Directory {
    pub(super) async fn locate(
        &self,
        selection: &Selection,
        consistency: Consistency,
    ) -> Result<Located> {
        self.once_settled(consistency, || {
            let Selected { filters, mut missing, has_template, .. } =
                self.store.filters.select(selection);
            self.store.manifest.catalog(|catalog| {
                if let Selection::Names(names) = selection {
                    names.iter().try_for_each(|name| check_settled(catalog, name))?;
                    let unmade = filters.iter().filter(|(name, _)| !exists(catalog, name));
                    let spec_for = |name| catalog.template_for(name).map(|template| template.spec);
                    missing.extend(unmade.map(|(name, _)| (name.clone(), spec_for(name))));
                    missing.sort_by(|(one, _), (other, _)| one.cmp(other));
                }
                let has_template = has_template
                    || filters.iter().any(|(name, _)| catalog.template_for(name).is_some());
                Ok(Located { filters: locations(catalog, &filters)?, missing, has_template })
            })
        })
        .await
    }

    /// Up to `limit` filters, whose names come after `after`.
    pub(super) async fn page(
        &self,
        prefixes: &[String],
        after: &str,
        limit: usize,
        consistency: Consistency,
    ) -> Result<Vec<Location>> {
        self.once_settled(consistency, || {
            let mut page = Vec::new();
            for prefix in prefixes {
                let mut after = after.to_owned();
                // Some may be left out, and a short page would pass for the last.
                while let listed @ [.., (last, _)] =
                    &self.store.filters.list(prefix, &after, limit - page.len())[..]
                {
                    page.extend(self.store.manifest.catalog(|catalog| locations(catalog, listed))?);
                    after = last.as_str().into();
                }
            }
            Ok(page)
        })
        .await
    }

    async fn once_settled<T>(
        &self,
        consistency: Consistency,
        read: impl Fn() -> Result<T, Refusal>,
    ) -> Result<T> {
        let mut patience = Patience::default();
        loop {
            self.backend.sync_catalog(consistency).await?;
            match read() {
                Err(_) if patience.pause().await => {}
                outcome => return outcome.map_err(Error::from),
            }
        }
    }
}

/// Leaves out the filters that are being made or deleted.
fn locations(
    catalog: &Catalog,
    filters: &[(Name, Arc<FilterEntry>)],
) -> Result<Vec<Location>, Refusal> {
    let existing = filters.iter().filter(|(name, _)| exists(catalog, name));
    let locate = |(name, entry): &(Name, Arc<FilterEntry>)| {
        check_settled(catalog, name)?;
        let (part_count, hashers) = (entry.record().part().count, entry.filter.hashers());
        Ok(Location { name: name.clone(), uid: entry.uid, part_count, hashers })
    };
    existing.map(locate).collect()
}

/// Of a name that has a record.
fn exists(catalog: &Catalog, name: &Name) -> bool {
    let change = catalog.sharding().open_change(name);
    change.is_none_or(|it| !it.is_making() && !matches!(it.plan, Plan::Delete { .. }))
}

/// Fails while some parts may still take keys under what the name meant before.
fn check_settled(catalog: &Catalog, name: &Name) -> Result<(), Refusal> {
    match catalog.sharding().open_change(name).map(|change| &change.plan) {
        Some(Plan::Delete { .. } | Plan::Clear { .. } | Plan::Rename { .. }) => {
            Err(Refusal::Changing(name.clone()))
        }
        Some(Plan::Create { .. } | Plan::Import { .. } | Plan::Undo | Plan::Update { .. })
        | None => Ok(()),
    }
}
