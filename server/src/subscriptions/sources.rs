//! Subscribing to the source of a merge, on a peer or here.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Ask, Leaves, Part, Update};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::confirmer::Confirmers;
use super::session::subscribe;
use crate::catalog::Name;
use crate::error::{Error, Result};
use crate::peers::{PeerRequest, PeerSubscription, Peers};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) name: Name,
    /// Where it is, if not here.
    pub(crate) peer: Option<PeerRequest>,
}

pub(crate) struct Sources {
    pub(crate) peers: Arc<Peers>,
    pub(crate) confirmers: Arc<Confirmers>,
}

pub(crate) enum SourceLink {
    Peer(Box<PeerSubscription>),
    Here {
        updates: BoxStream<'static, Result<Update>>,
        answers: mpsc::UnboundedSender<Ask>,
        /// A mark's number is the nanoseconds since.
        began: Instant,
    },
}

impl Sources {
    /// The link asks for a mark at once, and then once in each `mark_period`.
    pub(crate) async fn open(
        &self,
        source: &Source,
        part: Part,
        mark_period: Duration,
    ) -> Result<SourceLink> {
        if let Some(peer) = &source.peer {
            let subscription = self.peers.subscribe(peer, &source.name, part, mark_period).await?;
            return Ok(SourceLink::Peer(subscription.into()));
        }
        let began = Instant::now();
        let (answers, outbox) = mpsc::unbounded_channel();
        let mark = move |()| Ask::Mark(began.elapsed().as_nanos() as u64);
        let marks = stream::repeat(mark_period).then(sleep).map(mark);
        let asks = stream::select(UnboundedReceiverStream::new(outbox), marks).map(Ok).boxed();
        let updates = subscribe(&self.confirmers, source.name.clone(), part, 0, asks);
        Ok(SourceLink::Here { updates, answers, began })
    }
}

impl SourceLink {
    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Update> {
        match self {
            Self::Peer(subscription) => subscription.next().await,
            Self::Here { updates, .. } => updates.try_next().await?.ok_or(Error::ShuttingDown),
        }
    }

    pub(crate) fn answer(&self, differing: Vec<Leaves>) {
        match self {
            Self::Peer(subscription) => subscription.answer(differing),
            // If it has ended, its updates will say why.
            Self::Here { answers, .. } => drop(answers.send(Ask::Leaves(differing))),
        }
    }

    /// When the mark with this number was asked for.
    pub(crate) fn asked_at(&self, mark: u64) -> Option<Instant> {
        match self {
            Self::Peer(_) => PeerSubscription::asked_at(mark),
            Self::Here { began, .. } => began.checked_add(Duration::from_nanos(mark)),
        }
    }
}

impl Source {
    /// What is wrong with the bits of a peer is not the caller's fault.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match &self.peer {
            Some(peer) if error.is_invalid_file() => peer.failure(error),
            _ => error,
        }
    }
}
