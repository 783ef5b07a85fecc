//! `FilterService`: each call's messages, translated to and from the service.

use std::sync::Arc;

use bloomsmith_proto as pb;
use bloomsmith_proto::filter_service_server::FilterService;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status};

use super::auth::{audit_of, caller_of};
use super::convert::{batches, enums, policy, spec, transfers};
use super::limits::{Placeholder, RequestStream, hang_up_token};
use crate::error::Error;
use crate::service::{ListRequest, RenameRequest, Service};

pub(super) struct FilterRpc(pub(super) Arc<Service>);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[tonic::async_trait]
impl FilterService for FilterRpc {
    type AddStreamStream = Replies<pb::AddStreamResponse>;
    type ContainsStreamStream = Replies<pb::ContainsStreamResponse>;
    type ExportFilterStream = Replies<pb::ExportFilterResponse>;
    type FollowStream = Replies<pb::FollowResponse>;
    type SubscribeStream = Replies<pb::SubscribeResponse>;

    async fn create_filter(
        &self,
        request: Request<pb::CreateFilterRequest>,
    ) -> Reply<pb::CreateFilterResponse> {
        let caller = caller_of(&request)?;
        let pb::CreateFilterRequest { name, spec, policy } = request.into_inner();
        let created = self
            .0
            .lifecycle
            .create(&caller, name, spec::spec(spec), policy::policy(policy))
            .await?;
        let filter = Some(spec::filter_info(created.filter));
        Ok(Response::new(pb::CreateFilterResponse { filter, created: created.is_new }))
    }

    async fn get_filter(
        &self,
        request: Request<pb::GetFilterRequest>,
    ) -> Reply<pb::GetFilterResponse> {
        let caller = caller_of(&request)?;
        let pb::GetFilterRequest { name, with_digest, consistency } = request.into_inner();
        let filter = self
            .0
            .lifecycle
            .get(&caller, name, enums::consistency(consistency)?, with_digest)
            .await?;
        Ok(Response::new(pb::GetFilterResponse { filter: Some(spec::filter_info(filter)) }))
    }

    async fn list_filters(
        &self,
        request: Request<pb::ListFiltersRequest>,
    ) -> Reply<pb::ListFiltersResponse> {
        let caller = caller_of(&request)?;
        let pb::ListFiltersRequest { prefix, page_size, page_token, consistency } =
            request.into_inner();
        let consistency = enums::consistency(consistency)?;
        let request =
            ListRequest { prefix, page_size: page_size as usize, page_token, consistency };
        let page = self.0.lifecycle.list(&caller, request).await?;
        Ok(Response::new(pb::ListFiltersResponse {
            filters: page.filters.into_iter().map(spec::filter_info).collect(),
            next_page_token: page.next_page_token.unwrap_or_default(),
        }))
    }

    async fn update_filter(
        &self,
        request: Request<pb::UpdateFilterRequest>,
    ) -> Reply<pb::UpdateFilterResponse> {
        let caller = caller_of(&request)?;
        let audit = audit_of(&request)?;
        let request = request.into_inner();
        audit.note_options(&[
            ("ttl", request.ttl.is_some()),
            ("idle_ttl", request.idle_ttl.is_some()),
            ("max_bytes", request.max_bytes.is_some()),
            ("protect", request.protect == Some(true)),
            ("unprotect", request.protect == Some(false)),
            ("when_full", request.when_full != 0),
        ]);
        let edit = policy::policy_edit(&request);
        let filter = self.0.lifecycle.update(&caller, request.name, edit).await?;
        Ok(Response::new(pb::UpdateFilterResponse { filter: Some(spec::filter_info(filter)) }))
    }

    async fn clear_filter(
        &self,
        request: Request<pb::ClearFilterRequest>,
    ) -> Reply<pb::ClearFilterResponse> {
        let caller = caller_of(&request)?;
        let pb::ClearFilterRequest { name, expected_uid } = request.into_inner();
        let filter = self.0.lifecycle.clear(&caller, name, &expected_uid).await?;
        Ok(Response::new(pb::ClearFilterResponse { filter: Some(spec::filter_info(filter)) }))
    }

    async fn delete_filter(
        &self,
        request: Request<pb::DeleteFilterRequest>,
    ) -> Reply<pb::DeleteFilterResponse> {
        let caller = caller_of(&request)?;
        let pb::DeleteFilterRequest { name, expected_uid } = request.into_inner();
        self.0.lifecycle.delete(&caller, name, &expected_uid).await?;
        Ok(Response::new(pb::DeleteFilterResponse {}))
    }

    async fn rename_filter(
        &self,
        request: Request<pb::RenameFilterRequest>,
    ) -> Reply<pb::RenameFilterResponse> {
        let caller = caller_of(&request)?;
        audit_of(&request)?.note_options(&[("replace", request.get_ref().replace)]);
        let pb::RenameFilterRequest { name, new_name, replace, expected_uid } =
            request.into_inner();
        let request = RenameRequest { name, expected_uid, new_name, replace };
        let filter = self.0.lifecycle.rename(&caller, request).await?;
        Ok(Response::new(pb::RenameFilterResponse { filter: Some(spec::filter_info(filter)) }))
    }

    async fn set_template(
        &self,
        request: Request<pb::SetTemplateRequest>,
    ) -> Reply<pb::SetTemplateResponse> {
        let caller = caller_of(&request)?;
        let given = request.into_inner().template.unwrap_or_default();
        let info = self.0.templates.set(&caller, &given.prefix, policy::template(&given)).await?;
        Ok(Response::new(pb::SetTemplateResponse { template: Some(policy::template_info(info)) }))
    }

    async fn list_templates(
        &self,
        request: Request<pb::ListTemplatesRequest>,
    ) -> Reply<pb::ListTemplatesResponse> {
        let caller = caller_of(&request)?;
        let pb::ListTemplatesRequest { prefix, consistency } = request.into_inner();
        let found =
            self.0.templates.list(&caller, prefix, enums::consistency(consistency)?).await?;
        let templates = found.into_iter().map(policy::template_info).collect();
        Ok(Response::new(pb::ListTemplatesResponse { templates }))
    }

    async fn delete_template(
        &self,
        request: Request<pb::DeleteTemplateRequest>,
    ) -> Reply<pb::DeleteTemplateResponse> {
        self.0.templates.delete(&caller_of(&request)?, &request.get_ref().prefix).await?;
        Ok(Response::new(pb::DeleteTemplateResponse {}))
    }

    async fn add(&self, request: Request<pb::AddRequest>) -> Reply<pb::AddResponse> {
        let caller = caller_of(&request)?;
        let is_resent = is_resent(&request);
        let request = batches::add_request(request.into_inner(), None, is_resent)?;
        let reply = self.0.batches.add(caller, request).await?;
        Ok(Response::new(batches::add_response(reply)))
    }

    async fn contains(&self, request: Request<pb::ContainsRequest>) -> Reply<pb::ContainsResponse> {
        let caller = caller_of(&request)?;
        let request = batches::contains_request(request.into_inner(), None)?;
        let answers = self.0.batches.contains(caller, request).await?;
        Ok(Response::new(batches::contains_response(answers)))
    }

    async fn search(&self, request: Request<pb::SearchRequest>) -> Reply<pb::SearchResponse> {
        let caller = caller_of(&request)?;
        let request = batches::search_request(request.into_inner())?;
        let reply = self.0.searches.search(&caller, request).await?;
        Ok(Response::new(batches::search_response(reply)))
    }

    async fn add_stream(
        &self,
        request: Request<Placeholder<pb::AddStreamRequest>>,
    ) -> Reply<Self::AddStreamStream> {
        let caller = caller_of(&request)?;
        let is_resent = is_resent(&request);
        let requests = RequestStream::take(request)?
            .convert(move |message, lease| batches::add_stream_request(message, lease, is_resent));
        let replies = self.0.batches.add_stream(caller, requests)?;
        Ok(Response::new(replies.map_ok(batches::add_stream_response).err_into().boxed()))
    }

    async fn contains_stream(
        &self,
        request: Request<Placeholder<pb::ContainsStreamRequest>>,
    ) -> Reply<Self::ContainsStreamStream> {
        let caller = caller_of(&request)?;
        let requests = RequestStream::take(request)?.convert(batches::contains_stream_request);
        let replies = self.0.batches.contains_stream(caller, requests)?;
        Ok(Response::new(replies.map_ok(batches::contains_stream_response).err_into().boxed()))
    }

    async fn bulk_add(
        &self,
        request: Request<Placeholder<pb::BulkAddRequest>>,
    ) -> Reply<pb::BulkAddResponse> {
        let caller = caller_of(&request)?;
        let is_resent = is_resent(&request);
        let requests = RequestStream::take(request)?
            .convert(move |message, lease| batches::bulk_add_request(message, lease, is_resent));
        let summary = self.0.batches.bulk_add(caller, requests).await?;
        Ok(Response::new(batches::bulk_add_response(summary)))
    }

    async fn merge(&self, request: Request<pb::MergeRequest>) -> Reply<pb::MergeResponse> {
        let caller = caller_of(&request)?;
        let hang_up = hang_up_token(&request)?;
        let audit = audit_of(&request)?;
        let request = transfers::merge_request(request.into_inner());
        audit.note_options(&[
            ("dry_run", request.dry_run),
            ("force", request.force),
            ("stack", request.stack),
            ("peer", request.peer.is_some()),
        ]);
        let report = self.0.transfers.merge(&caller, &hang_up, request).await?;
        Ok(Response::new(transfers::merge_response(report)))
    }

    async fn follow(&self, request: Request<pb::FollowRequest>) -> Reply<Self::FollowStream> {
        let caller = caller_of(&request)?;
        let audit = audit_of(&request)?;
        let request = transfers::follow_request(request.into_inner());
        audit.note_options(&[
            ("force", request.force),
            ("stack", request.stack),
            ("peer", request.peer.is_some()),
        ]);
        let reports = self.0.following.follow(caller, request)?;
        Ok(Response::new(reports.map_ok(transfers::follow_response).err_into().boxed()))
    }

    async fn subscribe(
        &self,
        request: Request<Placeholder<pb::SubscribeRequest>>,
    ) -> Reply<Self::SubscribeStream> {
        let caller = caller_of(&request)?;
        let requests = RequestStream::take(request)?.convert(|message, _lease| {
            pb::subscription::ask(message).map_err(Error::InvalidRequest)
        });
        let updates = self.0.following.subscribe(caller, requests)?;
        Ok(Response::new(updates.map_ok(pb::subscription::response).err_into().boxed()))
    }

    async fn export_filter(
        &self,
        request: Request<pb::ExportFilterRequest>,
    ) -> Reply<Self::ExportFilterStream> {
        let caller = caller_of(&request)?;
        let hang_up = hang_up_token(&request)?;
        let pb::ExportFilterRequest { name, format, consistency, expected_uid } =
            request.into_inner();
        let format = enums::file_format(format)?;
        let consistency = enums::consistency(consistency)?;
        let export = self
            .0
            .transfers
            .export(&caller, &hang_up, name, &expected_uid, format, consistency)
            .await?;
        let total_bytes = export.total_bytes;
        let mut uid = export.uid.to_string();
        let replies = export.pieces.map_ok(move |data| pb::ExportFilterResponse {
            data,
            total_bytes,
            uid: std::mem::take(&mut uid),
        });
        Ok(Response::new(replies.err_into().boxed()))
    }

    async fn import_filter(
        &self,
        request: Request<Placeholder<pb::ImportFilterRequest>>,
    ) -> Reply<pb::ImportFilterResponse> {
        let caller = caller_of(&request)?;
        let hang_up = hang_up_token(&request)?;
        let audit = audit_of(&request)?;
        // A message's own lease would last while the next is awaited. That of the import covers it.
        let requests = RequestStream::take(request)?
            .convert(|message, _lease| Ok(message))
            .enumerate()
            .map(|(index, message)| transfers::import_request(message?, index == 0))
            // Only the first message can have a switch on.
            .inspect_ok(move |it| {
                audit.note_options(&[("merge", it.merge), ("force", it.force), ("stack", it.stack)])
            });
        let filter = self.0.transfers.import(&caller, &hang_up, requests).await?;
        Ok(Response::new(pb::ImportFilterResponse { filter: Some(spec::filter_info(filter)) }))
    }
}

/// Whether gRPC itself, or a mesh built on Envoy, has sent this call again.
fn is_resent<T>(request: &Request<T>) -> bool {
    let differs = |header, on_first_try: &str| {
        request.metadata().get(header).is_some_and(|value| value != on_first_try)
    };
    differs("grpc-previous-rpc-attempts", "0") || differs("x-envoy-attempt-count", "1")
}
