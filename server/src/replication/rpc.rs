//! `ReplicaService`: the calls of other replicas, each handed to the part that answers it.

use std::sync::Arc;

use bloomsmith_proto::replica::replica_service_server::{ReplicaService, ReplicaServiceServer};
use bloomsmith_proto::replica::{self as wire, Stamp};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};

use super::data::responder::Responder;
use super::protocol::{
    ControlRequest, EXPECTED_AT_HEADER, Fault, Greeting, Hello, MAX_REPLICA_MESSAGE_BYTES,
    RaftMessage, ReplicaId, check_protocol,
};
use super::replica::Replica;
use super::transport::Addressing;
use crate::pipeline::run_ahead;

/// The replies that one stream may have waiting.
const MAX_WAITING_REPLIES: usize = 4096;

pub(crate) struct ReplicaRpc {
    replica: Arc<Replica>,
    stopping: CancellationToken,
}

/// Its streams end once `stopping` is cancelled.
pub(crate) fn replica_rpc(
    replica: Arc<Replica>,
    stopping: CancellationToken,
) -> InterceptedService<ReplicaServiceServer<ReplicaRpc>, impl Interceptor + Clone> {
    let server = ReplicaServiceServer::new(ReplicaRpc { replica, stopping });
    InterceptedService::new(
        server.max_decoding_message_size(MAX_REPLICA_MESSAGE_BYTES),
        check_protocol,
    )
}

/// Who sent `request`, if it is meant for this very run and comes from its own cluster.
pub(crate) fn sender_of<T>(replica: &Replica, request: &Request<T>) -> Result<ReplicaId, Status> {
    replica.standing.check_not_out()?;
    let me = &replica.me;
    match Addressing::of(request) {
        Some(it) if it.to_run_id == me.run_id && Some(it.cluster) == me.cluster() => Ok(it.from),
        _ => Err(Status::failed_precondition("this is another replica, or one of another cluster")),
    }
}

impl ReplicaRpc {
    fn responder<T>(&self, request: &Request<T>) -> Result<Responder, Status> {
        let sender = sender_of(&self.replica, request)?;
        let Replica { me, standing, repair, .. } = &*self.replica;
        Ok(Responder::new(Arc::clone(me), Arc::clone(standing), Arc::clone(repair), sender))
    }

    /// Notes if the sender's cluster is another, and takes this replica's address for one of its own.
    fn note_displacement<T>(&self, request: &Request<T>, sender: &Hello) {
        let me = &self.replica.me;
        if let Some(Ok(address)) = request.metadata().get(EXPECTED_AT_HEADER).map(|it| it.to_str())
            && me.cluster().is_some_and(|own| Some(own) != sender.cluster)
            && me.links.own_address().is_some_and(|own| own == address)
        {
            self.replica.displacement.note_greeting(address);
        }
    }

    /// An empty replica becomes part of the first cluster whose Raft addresses it.
    async fn join_if_free(&self, addressing: Option<Addressing>) -> Result<(), Status> {
        let me = &self.replica.me;
        let Some(Addressing { cluster, to_run_id, .. }) = addressing else { return Ok(()) };
        let is_free = me.store.manifest.identity().is_some_and(|identity| identity.is_free());
        if is_free && to_run_id == me.run_id && !cluster.is_nil() {
            me.store.blocking(move |store| store.changes.join_cluster(cluster)).await?;
            me.links.greet_everyone();
        }
        Ok(())
    }

    async fn answer_raft(&self, message: RaftMessage) -> Result<Vec<u8>, Status> {
        let Replica { raft, standing, .. } = &*self.replica;
        let is_contradicted = raft.applied().is_contradicted_by(&message);
        if is_contradicted {
            standing.go_out(Fault::Diverged);
            return Err(Status::unavailable(Fault::Diverged.to_string()));
        }
        raft.answer(message).await.map_err(|error| Status::unavailable(error.to_string()))
    }

    /// Answers each request of a stream in order, on a task of its own. `answer` hands the
    /// responder back, for the next request.
    fn answer_each<Asked, Answer, F>(
        &self,
        request: Request<Streaming<Asked>>,
        answer: fn(Responder, Asked) -> F,
    ) -> Result<impl Stream<Item = Result<Answer, Status>> + use<Asked, Answer, F>, Status>
    where
        Asked: Send + 'static,
        Answer: Send + 'static,
        F: Future<Output = (Answer, Responder)> + Send + 'static,
    {
        let responder = self.responder(&request)?;
        let stopping = self.stopping.clone().cancelled_owned();
        let requests = Box::pin(request.into_inner().take_until(stopping));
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
        Ok(run_ahead(answers, MAX_WAITING_REPLIES, |_| 1))
    }
}

#[tonic::async_trait]
impl ReplicaService for ReplicaRpc {
    type CheckStream = BoxStream<'static, Result<wire::CheckResponse, Status>>;
    type WriteStream = BoxStream<'static, Result<wire::WriteResponse, Status>>;

    async fn greet(
        &self,
        request: Request<wire::GreetRequest>,
    ) -> Result<Response<wire::GreetResponse>, Status> {
        let Replica { me, standing, status, .. } = &*self.replica;
        let greeting: Greeting = from_json(&request.get_ref().json)?;
        standing.check_not_a_copy(&greeting.hello).map_err(Status::failed_precondition)?;
        self.note_displacement(&request, &greeting.hello);
        standing.judge_self_by(&greeting);
        if greeting.hello.id != me.id {
            me.links.note_greeting(&greeting.hello, me.cluster());
        }
        Ok(Response::new(wire::GreetResponse { json: to_json(&status.greeting())?.into() }))
    }

    async fn control(
        &self,
        request: Request<wire::ControlRequest>,
    ) -> Result<Response<wire::ControlResponse>, Status> {
        let asked = from_json(&request.get_ref().json)?;
        if matches!(asked, ControlRequest::Raft(_)) {
            self.join_if_free(Addressing::of(&request)).await?;
        }
        let mut responder = self.responder(&request)?;
        let json = match asked {
            ControlRequest::Raft(message) => self.answer_raft(message).await?,
            ControlRequest::Propose(proposal) => {
                to_json(&self.replica.raft.propose_here(proposal).await)?
            }
            ControlRequest::Pull { epoch, version, term, uid } => {
                let stamp = Stamp { epoch, version, term: term.map(Into::into) };
                to_json(&responder.pull(stamp, uid).await)?
            }
            ControlRequest::AskStaged { term, id } => {
                to_json(&self.replica.staging.fate_of(term, id))?
            }
        };
        Ok(Response::new(wire::ControlResponse { json: json.into() }))
    }

    async fn check(
        &self,
        request: Request<Streaming<wire::CheckRequest>>,
    ) -> Result<Response<Self::CheckStream>, Status> {
        let replies = self.answer_each(request, |mut responder, request| async move {
            let reply = responder.check(request).await;
            (reply, responder)
        })?;
        Ok(Response::new(replies.boxed()))
    }

    async fn write(
        &self,
        request: Request<Streaming<wire::WriteRequest>>,
    ) -> Result<Response<Self::WriteStream>, Status> {
        let applied = self.answer_each(request, |mut responder, request| async move {
            let applied = responder.write(request).await;
            (applied, responder)
        })?;
        // Apart from applying, so that later writes share the sync that an earlier one waits for.
        let replies = applied.and_then(|write| async move { Ok(write.into_response().await) });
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

    async fn read_feed(
        &self,
        request: Request<wire::ReadFeedRequest>,
    ) -> Result<Response<wire::ReadFeedResponse>, Status> {
        Ok(Response::new(self.responder(&request)?.read_feed(request.into_inner()).await))
    }

    async fn stage(
        &self,
        request: Request<Streaming<wire::StageRequest>>,
    ) -> Result<Response<wire::StageResponse>, Status> {
        let verdict = self.responder(&request)?.stage(request.into_inner()).await?;
        Ok(Response::new(wire::StageResponse { verdict: Some(verdict) }))
    }
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(json).map_err(|error| Status::invalid_argument(error.to_string()))
}

fn to_json(answer: &impl Serialize) -> Result<Vec<u8>, Status> {
    serde_json::to_vec(answer).map_err(|error| Status::internal(error.to_string()))
}
