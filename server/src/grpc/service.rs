//! Each call of `FilterService`, routed to the code that does its work.

use bloomsmith_proto as pb;
use bloomsmith_proto::filter_service_server::FilterService;
use futures_util::stream::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::Handler;
use super::batches::Call;
use super::limits::Received;
use crate::error::Result;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

fn reply<T>(outcome: Result<T>) -> Reply<T> {
    Ok(Response::new(outcome?))
}

#[tonic::async_trait]
impl FilterService for Handler {
    type AddStreamStream = Replies<pb::AddStreamResponse>;
    type ContainsStreamStream = Replies<pb::ContainsStreamResponse>;
    type ExportFilterStream = Replies<pb::ExportFilterResponse>;

    async fn create_filter(
        &self,
        request: Request<pb::CreateFilterRequest>,
    ) -> Reply<pb::CreateFilterResponse> {
        reply(self.create(request.into_inner()).await)
    }

    async fn get_filter(
        &self,
        request: Request<pb::GetFilterRequest>,
    ) -> Reply<pb::GetFilterResponse> {
        reply(self.get(request.into_inner()).await)
    }

    async fn list_filters(
        &self,
        request: Request<pb::ListFiltersRequest>,
    ) -> Reply<pb::ListFiltersResponse> {
        reply(self.list(request.into_inner()).await)
    }

    async fn clear_filter(
        &self,
        request: Request<pb::ClearFilterRequest>,
    ) -> Reply<pb::ClearFilterResponse> {
        reply(self.clear(request.into_inner()).await)
    }

    async fn delete_filter(
        &self,
        request: Request<pb::DeleteFilterRequest>,
    ) -> Reply<pb::DeleteFilterResponse> {
        reply(self.delete(request.into_inner()).await)
    }

    async fn rename_filter(
        &self,
        request: Request<pb::RenameFilterRequest>,
    ) -> Reply<pb::RenameFilterResponse> {
        reply(self.rename(request.into_inner()).await)
    }

    async fn add(&self, request: Request<pb::AddRequest>) -> Reply<pb::AddResponse> {
        let mut call = Call::new(self, &request);
        reply(call.add(Received::unary(request.into_inner())).await?.answer().await)
    }

    async fn contains(&self, request: Request<pb::ContainsRequest>) -> Reply<pb::ContainsResponse> {
        let mut call = Call::new(self, &request);
        reply(call.contains(Received::unary(request.into_inner())).await?.answer().await)
    }

    async fn add_stream(
        &self,
        request: Request<Streaming<pb::AddStreamRequest>>,
    ) -> Reply<Self::AddStreamStream> {
        self.node.check_member()?;
        reply(self.add_stream(&request))
    }

    async fn contains_stream(
        &self,
        request: Request<Streaming<pb::ContainsStreamRequest>>,
    ) -> Reply<Self::ContainsStreamStream> {
        self.node.check_member()?;
        reply(self.contains_stream(&request))
    }

    async fn bulk_add(
        &self,
        request: Request<Streaming<pb::BulkAddRequest>>,
    ) -> Reply<pb::BulkAddResponse> {
        reply(self.bulk_add(request).await)
    }

    async fn merge(&self, request: Request<pb::MergeRequest>) -> Reply<pb::MergeResponse> {
        reply(self.merge(request).await)
    }

    async fn export_filter(
        &self,
        request: Request<pb::ExportFilterRequest>,
    ) -> Reply<Self::ExportFilterStream> {
        reply(self.export(request).await)
    }

    async fn import_filter(
        &self,
        request: Request<Streaming<pb::ImportFilterRequest>>,
    ) -> Reply<pb::ImportFilterResponse> {
        reply(self.import(request).await)
    }
}
