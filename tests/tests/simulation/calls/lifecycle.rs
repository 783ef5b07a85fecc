//! The calls that give and take names.

use bloomsmith_proto as pb;
use tonic::{Code, Response, Status};

use super::{Client, is_refusal};
use crate::filters::LASTING;
use crate::history::{Forgetting, Sighting, Span};

impl Client {
    /// The reply, if it succeeded.
    pub async fn create(
        &self,
        node: usize,
        name: &str,
        spec: pb::FilterSpec,
    ) -> Option<pb::CreateFilterResponse> {
        self.create_with(node, name, spec, None).await
    }

    pub async fn create_with(
        &self,
        node: usize,
        name: &str,
        spec: pb::FilterSpec,
        policy: Option<pb::FilterPolicy>,
    ) -> Option<pb::CreateFilterResponse> {
        let request = pb::CreateFilterRequest { name: name.into(), spec: Some(spec), policy };
        let (span, reply) = self.attempt("a create", self.stub(node).create_filter(request)).await;
        let reply = reply.ok()?.into_inner();
        let filter = reply.filter.as_ref()?;
        assert_eq!(filter.spec?.capacity, spec.capacity, "a create kept another spec");
        self.sight(name, Some(filter), span);
        Some(reply)
    }

    pub async fn get(&self, node: usize, name: &str) -> Option<pb::FilterInfo> {
        let request = pb::GetFilterRequest { name: name.into(), ..Default::default() };
        let (span, reply) = self.attempt("a get", self.stub(node).get_filter(request)).await;
        match reply {
            Ok(reply) => reply.into_inner().filter.inspect(|it| self.sight(name, Some(it), span)),
            Err(status) if status.code() == Code::NotFound => {
                (self.sight(name, None, span), None).1
            }
            Err(_) => None,
        }
    }

    pub async fn list(&self, node: usize) {
        let request = pb::ListFiltersRequest::default();
        if let (_, Ok(reply)) = self.attempt("a list", self.stub(node).list_filters(request)).await
        {
            let names: Vec<_> = reply.get_ref().filters.iter().map(|it| &*it.name).collect();
            assert!(LASTING.iter().all(|name| names.contains(name)), "a list has only {names:?}");
        }
    }

    pub async fn clear(&self, node: usize, name: &str, expected_uid: String) {
        let request = pb::ClearFilterRequest { name: name.into(), expected_uid };
        let (span, reply) = self.attempt("a clear", self.stub(node).clear_filter(request)).await;
        self.forget(name, false, span, &reply);
        reply.iter().for_each(|it| self.sight(name, it.get_ref().filter.as_ref(), span));
    }

    /// Says whether it was acknowledged.
    pub async fn delete(&self, node: usize, name: &str, expected_uid: String) -> bool {
        let request = pb::DeleteFilterRequest { name: name.into(), expected_uid };
        let (span, reply) = self.attempt("a delete", self.stub(node).delete_filter(request)).await;
        self.forget(name, true, span, &reply);
        reply.is_ok()
    }

    /// Says whether it was acknowledged.
    pub async fn replace(
        &self,
        node: usize,
        name: &str,
        new_name: &str,
        expected_uid: String,
    ) -> bool {
        let request = pb::RenameFilterRequest {
            name: name.into(),
            new_name: new_name.into(),
            replace: true,
            expected_uid: expected_uid.clone(),
        };
        let (span, reply) = self.attempt("a rename", self.stub(node).rename_filter(request)).await;
        if let Some(renamed) = reply.as_ref().ok().and_then(|it| it.get_ref().filter.as_ref()) {
            let is_expected = expected_uid.is_empty() || renamed.uid == expected_uid;
            assert!(is_expected, "a rename of {expected_uid} gave {}", renamed.uid);
        }
        self.forget(name, true, span, &reply);
        self.forget(new_name, false, span, &reply);
        reply.iter().for_each(|it| self.sight(new_name, it.get_ref().filter.as_ref(), span));
        reply.is_ok()
    }

    pub(super) fn sight(&self, name: &str, filter: Option<&pb::FilterInfo>, span: Span) {
        let uid = filter.map(|filter| filter.uid.clone());
        self.cluster.history().sightings.push(Sighting { name: name.into(), uid, span });
    }

    fn forget<T>(
        &self,
        name: &str,
        frees_name: bool,
        span: Span,
        reply: &Result<Response<T>, Status>,
    ) {
        let mut history = self.cluster.history();
        history.add("lifecycle calls", reply.is_ok().into());
        let is_cut_short = reply.as_ref().is_err_and(|it| !is_refusal(it));
        history.add("lifecycle calls cut short", is_cut_short.into());
        if reply.is_ok() || is_cut_short {
            history.forgettings.push(Forgetting { name: name.into(), frees_name, span });
        }
    }
}
