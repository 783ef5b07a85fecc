//! Adding all keys of another filter.

use bloomsmith_proto::{self as wire, MergeRequest, Peer};
use tonic::{Response, Status};

use crate::connection::{Connection, FromRoute, Route, Stub};
use crate::{Error, ErrorKind, Result, Tls, Token};

/// The source of a [`Filter::merge`](crate::Filter::merge), and how to treat it.
#[derive(Clone, Debug)]
#[must_use]
pub struct MergeFrom {
    source: String,
    peer: Option<String>,
    peer_tls: Option<Tls>,
    peer_token: Option<Token>,
    dry_run: bool,
    force: bool,
    stack: bool,
}

impl MergeFrom {
    /// The filter of this name, on the target's server unless a [peer](MergeFrom::peer) is given.
    pub fn new(source: impl AsRef<str>) -> Self {
        Self {
            source: source.as_ref().to_owned(),
            peer: None,
            peer_tls: None,
            peer_token: None,
            dry_run: false,
            force: false,
            stack: false,
        }
    }

    /// Has the target's server pull the source from the server at `HOST:PORT`, or from one of
    /// several replicas with commas between them.
    pub fn peer(self, addr: impl AsRef<str>) -> Self {
        Self { peer: Some(addr.as_ref().to_owned()), ..self }
    }

    /// Has the target's server dial the peer over TLS. System roots are that server's.
    pub fn peer_tls(self, tls: Tls) -> Self {
        Self { peer_tls: Some(tls), ..self }
    }

    /// Gives the target's server a token that may read on the peer. It never uses its own.
    pub fn peer_token(self, token: Token) -> Self {
        Self { peer_token: Some(token), ..self }
    }

    /// Changes nothing, and gives the report or the error that the merge would.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Merges even if the target ends above twice its rate.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// Takes any source with the same type of key. Where an OR is not possible or would not keep
    /// the rate, it becomes a [base](crate::BaseInfo) of the target.
    pub fn stack(self) -> Self {
        Self { stack: true, ..self }
    }

    /// With the peer's token as it is now.
    pub(crate) fn into_request(self, name: &str) -> Result<MergeRequest> {
        let Self { source, peer, peer_tls, peer_token, dry_run, force, stack } = self;
        if peer.is_none() && (peer_token.is_some() || peer_tls.is_some()) {
            let message = "a peer's TLS or token was given, but no peer";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let token = peer_token.as_ref().map(Token::secret).unwrap_or_default();
        let peer = peer.map(|address| Peer { address, tls: peer_tls.map(Tls::into_wire), token });
        Ok(MergeRequest { name: name.to_owned(), source, peer, dry_run, force, stack })
    }
}

/// The result of a merge, or in a dry run what it would be.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MergeReport {
    /// Bits that the target did not have. A retry does not count those of its first try.
    pub added_bits: u64,
    /// The target's estimated count of distinct keys afterwards.
    pub estimated_count: u64,
    /// The target's false-positive rate afterwards.
    pub estimated_fp_rate: f64,
    /// That rate is clearly above the spec's.
    pub over_capacity: bool,
    /// How many bases the target has afterwards.
    pub base_count: u32,
}

/// Merges into the filter called `name`.
pub(crate) async fn merge_into(
    connection: &Connection,
    name: &str,
    from: MergeFrom,
) -> Result<MergeReport> {
    let request = from.into_request(name)?;
    let merge = |mut stub: Stub, request| async move { stub.merge(request).await };
    let (reply, _) = call_with_peer(connection, request.peer.as_ref(), &request, merge).await?;
    let report = reply.report;
    let wire::MergeReport {
        added_bits,
        estimated_count,
        estimated_fp_rate,
        over_capacity,
        base_count,
    } = report.ok_or_else(|| Error::bad_reply("has no report"))?;
    Ok(MergeReport { added_bits, estimated_count, estimated_fp_rate, over_capacity, base_count })
}

/// Makes a long call that may have a token for `peer` in it. Also gives the route that it took.
pub(crate) async fn call_with_peer<R: Clone, T, F>(
    connection: &Connection,
    peer: Option<&Peer>,
    request: &R,
    rpc: impl Fn(Stub, R) -> F + Copy,
) -> Result<(T, Route)>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let has_token = peer.is_some_and(|peer| !peer.token.is_empty());
    // Whether the token may be sent depends on the replica that each try reaches. A refusal is
    // passed out inside the response, so that it is not retried or blamed on the replica.
    let call = |route: Route, request| async move {
        if has_token && let Err(refusal) = connection.access().check_fit_for_tokens(&route.replica)
        {
            return Ok(Response::new(Err(refusal)));
        }
        let response = rpc(Stub::from_route(&route), request).await?;
        Ok(response.map(|reply| Ok((reply, route))))
    };
    connection.long_call(request, call).await?
}
