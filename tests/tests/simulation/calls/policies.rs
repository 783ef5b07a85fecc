//! The calls that edit policies and templates, and those that show which a replica goes by.

use std::time::Duration;

use bloomsmith_proto as pb;
use tonic::Code;

use super::{Client, reason};
use crate::filters::{Batch, encode};
use crate::history::{Forgetting, Span};

impl Client {
    /// Says whether it was acknowledged, as the next two do.
    pub async fn update(&self, node: usize, request: pb::UpdateFilterRequest) -> bool {
        let name = request.name.clone();
        let (span, reply) = self.attempt("an update", self.stub(node).update_filter(request)).await;
        reply.iter().for_each(|it| self.sight(&name, it.get_ref().filter.as_ref(), span));
        reply.is_ok()
    }

    pub async fn set_template(&self, node: usize, template: pb::Template) -> bool {
        let request = pb::SetTemplateRequest { template: Some(template) };
        self.attempt("a new template", self.stub(node).set_template(request)).await.1.is_ok()
    }

    pub async fn delete_template(&self, node: usize, prefix: &str) -> bool {
        let request = pb::DeleteTemplateRequest { prefix: prefix.into() };
        self.attempt("a template's end", self.stub(node).delete_template(request)).await.1.is_ok()
    }

    /// Whether a list has a template that covers `name`. None if the call failed.
    pub async fn lists_template(&self, node: usize, name: &str) -> Option<bool> {
        let request = pb::ListTemplatesRequest { prefix: name.into(), ..Default::default() };
        let (_, reply) = self.attempt("a list", self.stub(node).list_templates(request)).await;
        Some(!reply.ok()?.into_inner().templates.is_empty())
    }

    /// Whether a query of the missing filter `name` is answered, or is NOT_FOUND. None if neither.
    pub async fn answers_by_template(&self, node: usize, name: &str, batch: Batch) -> Option<bool> {
        let batch = encode(&[batch]);
        let request = pb::ContainsRequest { name: name.into(), batch, ..Default::default() };
        match self.attempt("a query", self.stub(node).contains(request)).await.1 {
            Ok(_) => Some(true),
            Err(status) => (status.code() == Code::NotFound).then_some(false),
        }
    }

    /// Whether an add is OVER_CAP, or is acknowledged. None if neither.
    pub async fn is_over_cap(&self, node: usize, name: &str, batch: Batch) -> Option<bool> {
        let batch = encode(&[batch]);
        let request = pb::AddRequest { name: name.into(), batch, ..Default::default() };
        match self.attempt("an add", self.stub(node).add(request)).await.1 {
            Ok(_) => Some(false),
            Err(status) => (reason(&status) == Some(pb::ErrorReason::OverCap)).then_some(true),
        }
    }

    /// Tells the checks that `name` may lose its filter from `earliest` on, and not before.
    pub fn allow_expiry(&self, name: &str, earliest: Duration) {
        let span = Span { begin: earliest, end: Duration::MAX };
        let expiry = Forgetting { name: name.into(), frees_name: true, span };
        self.cluster.history().forgettings.push(expiry);
    }
}
