//! The calls that create, describe, update, rename and remove filters.
//!
//! Each `expected_uid` is empty, or else the uid that the filter must have.

use std::sync::Arc;

use bloomsmith_filter::Spec;

use super::access::{Admin, Caller, Read};
use super::backend::{Backend, Consistency};
use super::info::FilterInfo;
use super::sharded::Sharded;
use crate::catalog::{Policy, PolicyEdit, Uid};
use crate::error::{Error, Result};
use crate::quoted::Quoted;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// A page ends early at this many layers and bases, so that it fits a message.
const MAX_PAGE_PARTS: usize = 30_000;

pub(crate) struct Lifecycle {
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
}

pub(crate) struct Created {
    pub(crate) filter: FilterInfo,
    /// Otherwise one with the same spec was there already.
    pub(crate) is_new: bool,
}

pub(crate) struct ListRequest {
    pub(crate) prefix: String,
    /// 0 for the default.
    pub(crate) page_size: usize,
    pub(crate) page_token: String,
    pub(crate) consistency: Consistency,
}

pub(crate) struct Page {
    pub(crate) filters: Vec<FilterInfo>,
    pub(crate) next_page_token: Option<String>,
}

pub(crate) struct RenameRequest {
    pub(crate) name: String,
    pub(crate) expected_uid: String,
    pub(crate) new_name: String,
    pub(crate) replace: bool,
}

impl Lifecycle {
    pub(super) fn new(backend: Arc<Backend>, sharded: Option<Arc<Sharded>>) -> Self {
        Self { backend, sharded }
    }

    /// A fault in `spec` or `policy` is told only to a caller who may create the filter.
    pub(crate) async fn create(
        &self,
        caller: &Caller,
        name: String,
        spec: Result<Spec>,
        policy: Result<Policy>,
    ) -> Result<Created> {
        let filter = caller.authorize::<Admin>("name", name)?;
        let explain = |error| filter.subject().explain(error);
        if let Some(sharded) = &self.sharded {
            let (filter, is_new) =
                sharded.lifecycle.create(&filter, spec?, policy?).await.map_err(explain)?;
            return Ok(Created { filter, is_new });
        }
        let (entry, is_new) =
            self.backend.create(&filter, spec?, policy?).await.map_err(explain)?;
        let filter = self.backend.describe(filter.into_name(), entry).await?;
        Ok(Created { filter, is_new })
    }

    pub(crate) async fn get(
        &self,
        caller: &Caller,
        name: String,
        consistency: Consistency,
        with_digest: bool,
    ) -> Result<FilterInfo> {
        let filter = caller.authorize::<Read>("name", name)?;
        if let Some(sharded) = &self.sharded {
            return sharded.lifecycle.get(&filter, consistency, with_digest).await;
        }
        let entry = self.backend.get(&filter, consistency).await?;
        self.backend.describe_with(filter.into_name(), entry, with_digest).await
    }

    pub(crate) async fn update(
        &self,
        caller: &Caller,
        name: String,
        edit: Result<PolicyEdit>,
    ) -> Result<FilterInfo> {
        let filter = caller.authorize::<Admin>("name", name)?;
        if let Some(sharded) = &self.sharded {
            return sharded.lifecycle.update(&filter, edit?).await;
        }
        let entry = self.backend.update(&filter, edit?).await?;
        self.backend.describe(filter.into_name(), entry).await
    }

    pub(crate) async fn list(&self, caller: &Caller, request: ListRequest) -> Result<Page> {
        let filters = caller.authorize_prefix(request.prefix)?;
        let page_size = match request.page_size {
            0 => DEFAULT_PAGE_SIZE,
            size => size.min(MAX_PAGE_SIZE),
        };
        // The token is the last name of the page before, so paging survives any change. One more
        // than the page shows whether there is a next.
        let (after, limit, consistency) = (&request.page_token, page_size + 1, request.consistency);
        let mut found = match &self.sharded {
            Some(sharded) => sharded.lifecycle.list(&filters, after, limit, consistency).await?,
            None => self.backend.list(&filters, after, limit, consistency).await?,
        };
        let mut parts = 0;
        let fits = |filter: &&FilterInfo| {
            parts += filter.layers.len() + filter.bases.len();
            parts <= MAX_PAGE_PARTS
        };
        let page_size = found.iter().take(page_size).take_while(fits).count().max(1);
        let has_more = found.len() > page_size;
        found.truncate(page_size);
        let next_page_token = found.last().filter(|_| has_more).map(|it| it.name.as_str().into());
        Ok(Page { filters: found, next_page_token })
    }

    pub(crate) async fn clear(
        &self,
        caller: &Caller,
        name: String,
        expected_uid: &str,
    ) -> Result<FilterInfo> {
        let filter = caller.authorize::<Admin>("name", name)?;
        let expected = parse_expected_uid(expected_uid)?;
        let explain = |error| filter.subject().explain(error);
        if let Some(sharded) = &self.sharded {
            return sharded.lifecycle.clear(&filter, expected).await.map_err(explain);
        }
        let entry = self.backend.clear(&filter, expected).await.map_err(explain)?;
        self.backend.describe(filter.into_name(), entry).await
    }

    pub(crate) async fn delete(
        &self,
        caller: &Caller,
        name: String,
        expected_uid: &str,
    ) -> Result<()> {
        let filter = caller.authorize::<Admin>("name", name)?;
        let expected = parse_expected_uid(expected_uid)?;
        match &self.sharded {
            Some(sharded) => sharded.lifecycle.delete(&filter, expected).await,
            None => self.backend.delete(&filter, expected).await,
        }
    }

    pub(crate) async fn rename(
        &self,
        caller: &Caller,
        request: RenameRequest,
    ) -> Result<FilterInfo> {
        let filter = caller.authorize::<Admin>("name", request.name)?;
        let expected = parse_expected_uid(&request.expected_uid)?;
        let new_name = caller.authorize::<Admin>("new_name", request.new_name)?;
        let explain = |error| new_name.subject().explain(error);
        if let Some(sharded) = &self.sharded {
            return sharded
                .lifecycle
                .rename(&filter, expected, &new_name, request.replace)
                .await
                .map_err(explain);
        }
        let entry = self
            .backend
            .rename(&filter, expected, &new_name, request.replace)
            .await
            .map_err(explain)?;
        self.backend.describe(new_name.into_name(), entry).await
    }
}

pub(super) fn parse_expected_uid(uid: &str) -> Result<Option<Uid>> {
    if uid.is_empty() {
        return Ok(None);
    }
    uid.parse().map(Some).map_err(|_| {
        let uid = Quoted::new(uid);
        Error::InvalidRequest(format!("expected_uid is {uid}, but must be a filter's uid or empty"))
    })
}
