//! `ReplicaService`: the calls of other replicas.

use std::sync::Arc;

use bloomsmith_proto::replica::replica_service_server::{ReplicaService, ReplicaServiceServer};
use bloomsmith_proto::replica::{self as wire, Stamp};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};

use super::links::{Addressing, Control, Greeting};
use super::responder::Responder;
use super::standing::Fault;
use super::view::ReplicaId;
use super::{Replica, check_protocol, raft};
use crate::displacement::EXPECTED_AT_HEADER;
use crate::pipeline::ahead;
use crate::store::Identity;

/// A snapshot of a million filters' names and specs.
pub(crate) const MAX_MESSAGE_BYTES: usize = 512 << 20;

/// The replies that one stream may have waiting.
const WAITING_REPLIES: usize = 4096;

pub(crate) struct Service {
    replica: Arc<Replica>,
    stopping: CancellationToken,
}

/// Its streams end once `stopping` is cancelled.
pub(crate) fn service(
    replica: Arc<Replica>,
    stopping: CancellationToken,
) -> InterceptedService<ReplicaServiceServer<Service>, impl Interceptor + Clone> {
    let service = ReplicaServiceServer::new(Service { replica, stopping });
    InterceptedService::new(service.max_decoding_message_size(MAX_MESSAGE_BYTES), check_protocol)
}

impl Replica {
    /// Who sent `request`, if it is meant for this very process and comes from its own cluster.
    pub(crate) fn sender_of<T>(&self, request: &Request<T>) -> Result<ReplicaId, Status> {
        self.check_not_out()?;
        match Addressing::of(request) {
            Some(it) if it.to == self.boot && Some(it.cluster) == self.cluster() => Ok(it.from),
            _ => Err(Status::failed_precondition(
                "this is another replica, or one of another cluster",
            )),
        }
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(json).map_err(|error| Status::invalid_argument(error.to_string()))
}

impl Service {
    fn responder<T>(&self, request: &Request<T>) -> Result<Responder, Status> {
        Ok(Responder::new(&self.replica, self.replica.sender_of(request)?))
    }

    /// An empty replica becomes part of the first cluster whose Raft addresses it.
    async fn adopt_cluster(&self, addressing: Option<Addressing>) -> crate::error::Result<()> {
        let is_free = |it: &Identity| it.cluster.is_none() && !it.is_founder;
        let Some(Addressing { cluster, to, .. }) = addressing else { return Ok(()) };
        if self
            .replica
            .store
            .identity()
            .is_some_and(|it| is_free(&it) && self.replica.boot == to && !cluster.is_nil())
        {
            self.replica.store.blocking(move |store| store.join(cluster)).await?;
            self.replica.links.greet_everyone();
        }
        Ok(())
    }

    /// Answers each request in turn, on a task of its own.
    fn answers<
        Q: Send + 'static,
        A: Send + 'static,
        F: Future<Output = (A, Responder)> + Send + 'static,
    >(
        &self,
        request: Request<Streaming<Q>>,
        answer: fn(Responder, Q) -> F,
    ) -> Result<impl Stream<Item = Result<A, Status>> + use<Q, A, F>, Status> {
        let responder = self.responder(&request)?;
        let requests =
            Box::pin(request.into_inner().take_until(self.stopping.clone().cancelled_owned()));
        let answers = stream::try_unfold(
            (responder, requests),
            move |(responder, mut requests)| async move {
                let Some(request) = requests.try_next().await? else { return Ok(None) };
                let (answer, responder) = answer(responder, request).await;
                // Lets the reply go out, and the other streams run.
                tokio::task::coop::consume_budget().await;
                Ok(Some((answer, (responder, requests))))
            },
        );
        Ok(ahead(answers, WAITING_REPLIES, |_| 1))
    }
}

#[tonic::async_trait]
impl ReplicaService for Service {
    type CheckStream = BoxStream<'static, Result<wire::CheckResponse, Status>>;
    type WriteStream = BoxStream<'static, Result<wire::WriteResponse, Status>>;

    async fn greet(
        &self,
        request: Request<wire::GreetRequest>,
    ) -> Result<Response<wire::GreetResponse>, Status> {
        let replica = &self.replica;
        let greeting: Greeting = decode(&request.get_ref().json)?;
        if let Some(objection) = replica.objection_to(&greeting.hello) {
            return Err(Status::failed_precondition(objection));
        }
        if let Some(Ok(address)) = request.metadata().get(EXPECTED_AT_HEADER).map(|it| it.to_str())
            && replica.cluster().is_some_and(|own| Some(own) != greeting.hello.cluster)
            && replica.links.own_address().is_some_and(|own| own == address)
        {
            replica.displacement.note(address);
        }
        replica.examine(&greeting);
        if greeting.hello.id != replica.id {
            replica.links.note_greeting(&greeting.hello);
        }
        let json = serde_json::to_vec(&replica.greeting());
        let json = json.map_err(|error| Status::internal(error.to_string()))?.into();
        Ok(Response::new(wire::GreetResponse { json }))
    }

    async fn control(
        &self,
        request: Request<wire::ControlRequest>,
    ) -> Result<Response<wire::ControlResponse>, Status> {
        let message = decode(&request.get_ref().json)?;
        if matches!(message, Control::Raft(_)) {
            self.adopt_cluster(Addressing::of(&request)).await?;
        }
        let mut responder = self.responder(&request)?;
        let json = match message {
            Control::Raft(message) if message.contradicts(&self.replica.applied.borrow()) => {
                self.replica.go_out(Fault::Diverged);
                Err(Fault::Diverged.into())
            }
            Control::Raft(message) => raft::answer(&self.replica.raft, message).await,
            Control::Propose(proposal) => {
                serde_json::to_vec(&self.replica.propose_here(proposal).await).map_err(Into::into)
            }
            Control::Pull { epoch, version, term, uid } => {
                let stamp = Stamp { epoch, version, term: term.map(Into::into) };
                serde_json::to_vec(&responder.pull(stamp, uid).await).map_err(Into::into)
            }
            Control::AskStaged { term, id } => {
                serde_json::to_vec(&self.replica.fate_of(term, id)).map_err(Into::into)
            }
        };
        let json = json.map_err(|error| Status::unavailable(error.to_string()))?.into();
        Ok(Response::new(wire::ControlResponse { json }))
    }

    async fn check(
        &self,
        request: Request<Streaming<wire::CheckRequest>>,
    ) -> Result<Response<Self::CheckStream>, Status> {
        let replies = self.answers(request, |mut responder, request| async move {
            (responder.check(request).await, responder)
        })?;
        Ok(Response::new(replies.boxed()))
    }

    async fn write(
        &self,
        request: Request<Streaming<wire::WriteRequest>>,
    ) -> Result<Response<Self::WriteStream>, Status> {
        let applied = self.answers(request, |mut responder, request| async move {
            (responder.write(request).await, responder)
        })?;
        let replies = applied.and_then(|(mut verdict, ticket)| async move {
            if let (Some(verdict), Some(ticket)) = (&mut verdict, ticket)
                && let Err(error) = ticket.durable().await
            {
                verdict.failure = error.to_string();
            }
            Ok(wire::WriteResponse { verdict })
        });
        Ok(Response::new(replies.boxed()))
    }

    async fn compare(
        &self,
        request: Request<wire::CompareRequest>,
    ) -> Result<Response<wire::CompareResponse>, Status> {
        Ok(Response::new(self.responder(&request)?.compare(request.into_inner()).await?))
    }

    async fn mend(
        &self,
        request: Request<wire::MendRequest>,
    ) -> Result<Response<wire::MendResponse>, Status> {
        Ok(Response::new(self.responder(&request)?.mend(request.into_inner()).await?))
    }

    async fn stage(
        &self,
        request: Request<Streaming<wire::StageRequest>>,
    ) -> Result<Response<wire::StageResponse>, Status> {
        let verdict = self.responder(&request)?.stage(request.into_inner()).await?;
        Ok(Response::new(wire::StageResponse { verdict }))
    }
}
