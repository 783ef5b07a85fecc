//! The calls that set, list and delete templates.

use std::sync::Arc;

use super::access::Caller;
use super::backend::{Backend, Consistency};
use super::info::TemplateInfo;
use super::sharded::Sharded;
use crate::catalog::Template;
use crate::error::Result;

pub(crate) struct Templates {
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
}

impl Templates {
    pub(super) fn new(backend: Arc<Backend>, sharded: Option<Arc<Sharded>>) -> Self {
        Self { backend, sharded }
    }

    /// A fault in `template` is told only to a caller who may set it.
    pub(crate) async fn set(
        &self,
        caller: &Caller,
        prefix: &str,
        template: Result<Template>,
    ) -> Result<TemplateInfo> {
        let permit = caller.authorize_template(prefix)?;
        match &self.sharded {
            Some(sharded) => sharded.templates.set(&permit, template?).await,
            None => self.backend.set_template(&permit, template?).await,
        }
    }

    pub(crate) async fn list(
        &self,
        caller: &Caller,
        prefix: String,
        consistency: Consistency,
    ) -> Result<Vec<TemplateInfo>> {
        let readable = caller.authorize_prefix(String::new())?;
        let asked = caller.authorize_prefix(prefix)?;
        let mut templates = match &self.sharded {
            Some(sharded) => sharded.templates.list(&asked, consistency).await?,
            None => self.backend.list_templates(&asked, consistency).await?,
        };
        for info in &mut templates {
            // It would tell of other tenants' filters.
            info.usage.take_if(|_| !readable.includes(info.prefix.as_str()));
        }
        Ok(templates)
    }

    pub(crate) async fn delete(&self, caller: &Caller, prefix: &str) -> Result<()> {
        let permit = caller.authorize_template(prefix)?;
        match &self.sharded {
            Some(sharded) => sharded.templates.delete(&permit).await,
            None => self.backend.delete_template(&permit).await,
        }
    }
}
