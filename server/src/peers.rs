//! Other servers: which may be dialled, and subscribing to a filter of one.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use bloomsmith_client::{Client, ClientBuilder, Connector, ErrorKind, Subscription, Tls, Token};
use bloomsmith_filter::{Leaves, Part, Update};
use http::uri::Authority;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::catalog::Name;
use crate::error::{Error, Result};
use crate::quoted::Quoted;

/// A peer that is silent for this long has failed.
const PEER_TIMEOUT: Duration = Duration::from_secs(10);

const MAX_PEER_ADDRESSES: usize = 16;

/// A peer as the caller of a merge names it. It goes to the writer, and is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PeerRequest {
    /// One, or several with commas between them.
    pub(crate) address: String,
    pub(crate) tls: Option<PeerTls>,
    /// Empty for none.
    pub(crate) token: String,
}

/// A field that is empty takes its default.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PeerTls {
    pub(crate) ca_pem: String,
    pub(crate) server_name: String,
}

impl PeerRequest {
    pub(crate) fn failure(&self, cause: impl ToString) -> Error {
        self.failure_of(&cause.to_string(), false)
    }

    fn failure_of(&self, cause: &str, is_access_denied: bool) -> Error {
        let cause = Quoted::longer(cause);
        Error::PeerFailed { peer: Quoted::new(&self.address), cause, is_access_denied }
    }

    pub(crate) fn lacks(&self, name: &Name) -> Error {
        Error::NotFoundOnPeer { peer: Quoted::new(&self.address), name: name.quoted() }
    }

    fn explain(&self, name: &Name, error: bloomsmith_client::Error) -> Error {
        match error.kind() {
            ErrorKind::FilterNotFound => self.lacks(name),
            ErrorKind::Incompatible => Error::ShardedDifferently(format!(
                "on the peer, {}",
                Quoted::longer(error.message())
            )),
            ErrorKind::Unauthenticated | ErrorKind::Forbidden | ErrorKind::Tls => {
                self.failure_of(&error.to_string(), true)
            }
            _ => self.failure(error),
        }
    }
}

pub(crate) struct PeerSubscription {
    subscription: Subscription,
    peer: PeerRequest,
    name: Name,
}

impl PeerSubscription {
    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Update> {
        self.subscription.next().await.map_err(|error| self.peer.explain(&self.name, error))
    }

    pub(crate) fn answer(&self, differing: Vec<Leaves>) {
        self.subscription.answer(differing);
    }

    pub(crate) fn asked_at(mark: u64) -> Option<Instant> {
        Instant::now().checked_sub(Subscription::age_of(mark))
    }
}

/// `HOST` or `HOST:PORT`.
#[derive(Clone, Debug)]
pub struct AllowedPeer {
    host: Host,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Host {
    Address(IpAddr),
    /// In lower case.
    Name(String),
}

impl Host {
    fn is_loopback(&self) -> bool {
        match self {
            Self::Address(address) => address.is_loopback(),
            Self::Name(name) => name == "localhost",
        }
    }
}

impl AllowedPeer {
    pub(crate) fn is_loopback(&self) -> bool {
        self.host.is_loopback()
    }
}

/// An entry of `--replicas` or `--shards`, in the form in which they are compared.
pub(crate) fn replica_address(text: &str) -> Result<String, &'static str> {
    let address = text.trim().to_ascii_lowercase();
    let has_port = address.parse::<AllowedPeer>().is_ok_and(|it| it.port.is_some());
    match has_port {
        true => Ok(address),
        false if text.contains(';') => Err("expected HOST:PORT; semicolons are for --shards"),
        false => Err("expected HOST:PORT"),
    }
}

impl FromStr for AllowedPeer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected HOST or HOST:PORT, with an IPv6 address in brackets";
        let authority: Authority = text.parse().map_err(|_| EXPECTED)?;
        let host = authority.host();
        let port = authority.port_u16();
        // Anything left over, such as `user@`, could make the host look like another.
        if host.is_empty() || text != port.map_or(host.into(), |port| format!("{host}:{port}")) {
            return Err(EXPECTED);
        }
        let address = host.trim_start_matches('[').trim_end_matches(']').parse();
        let host = address.map_or_else(|_| Host::Name(host.to_ascii_lowercase()), Host::Address);
        Ok(Self { host, port })
    }
}

/// The servers that this one may dial. A caller chooses the address, so without a list a merge
/// could be used to reach whatever the server can.
pub struct Peers {
    allowed: Vec<AllowedPeer>,
    /// Callers that can reach only a loopback listener can reach other loopback ports anyway.
    allows_loopback: bool,
    allows_plaintext: bool,
    connector: Connector,
}

impl Peers {
    /// Those `allowed`, and loopback if that is all that the server listens on.
    pub fn new(allowed: Vec<AllowedPeer>, listening_on: IpAddr) -> Self {
        Self {
            allowed,
            allows_loopback: listening_on.is_loopback(),
            allows_plaintext: false,
            connector: Connector::default(),
        }
    }

    /// For the simulation, which has sockets of its own.
    pub fn dialling_by(self, connector: Connector) -> Self {
        Self { connector, ..self }
    }

    /// Whether a caller's token for a peer may go to another machine without TLS.
    pub(crate) fn allowing_plaintext(self, allows_plaintext: bool) -> Self {
        Self { allows_plaintext, ..self }
    }

    pub(crate) async fn subscribe(
        &self,
        peer: &PeerRequest,
        name: &Name,
        part: Part,
        mark_period: Duration,
    ) -> Result<PeerSubscription> {
        self.check(&peer.address)?;
        let client = self.client(peer).map_err(|error| {
            Error::InvalidRequest(format!("peer: {}", Quoted::longer(error.message())))
        })?;
        let subscribing =
            async { client.connect().await?.subscribe(name.as_str(), part, mark_period).await };
        let subscription = subscribing.await.map_err(|error| peer.explain(name, error))?;
        Ok(PeerSubscription { subscription, peer: peer.clone(), name: name.clone() })
    }

    /// Made of what the caller gave and nothing else, so no secret of this server can reach a peer.
    fn client(&self, peer: &PeerRequest) -> bloomsmith_client::Result<ClientBuilder> {
        let mut client = Client::builder(&peer.address)
            .timeout(PEER_TIMEOUT)
            .retries(0)
            .connector(self.connector.clone());
        if let Some(PeerTls { ca_pem, server_name }) = &peer.tls {
            let mut tls =
                if ca_pem.is_empty() { Tls::system_roots() } else { Tls::ca_pem(ca_pem)? };
            if !server_name.is_empty() {
                tls = tls.server_name(server_name)?;
            }
            client = client.tls(tls);
        }
        if !peer.token.is_empty() {
            client = client.token(Token::new(&peer.token)?);
        }
        Ok(if self.allows_plaintext { client.allow_plaintext() } else { client })
    }

    /// Fails unless each of `addresses` may be dialled.
    pub(crate) fn check(&self, addresses: &str) -> Result<()> {
        if addresses.split(',').count() > MAX_PEER_ADDRESSES {
            let message = format!("peer.address has over {MAX_PEER_ADDRESSES} addresses");
            return Err(Error::InvalidRequest(message));
        }
        addresses.split(',').try_for_each(|address| self.check_one(address.trim()))
    }

    fn check_one(&self, address: &str) -> Result<()> {
        let Ok(AllowedPeer { host, port: Some(port) }) = address.parse() else {
            let address = Quoted::new(address);
            let message = format!("peer.address is {address}, but must be HOST:PORT");
            return Err(Error::InvalidRequest(message));
        };
        let is_loopback = host.is_loopback();
        let is_listed =
            |peer: &AllowedPeer| peer.host == host && peer.port.is_none_or(|it| it == port);
        if (self.allows_loopback && is_loopback) || self.allowed.iter().any(is_listed) {
            return Ok(());
        }
        Err(Error::PeerNotAllowed(Quoted::new(address)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peers(listening_on: &str, allowed: &[&str]) -> Peers {
        let allowed = allowed.iter().map(|peer| peer.parse().unwrap()).collect();
        Peers::new(allowed, listening_on.parse().unwrap())
    }

    #[test]
    fn loopback_is_allowed_only_to_a_server_that_listens_on_loopback() {
        for address in ["127.0.0.1:1", "127.8.9.1:1", "[::1]:1", "LocalHost:1"] {
            assert!(peers("127.0.0.1", &[]).check(address).is_ok());
            assert!(matches!(peers("0.0.0.0", &[]).check(address), Err(Error::PeerNotAllowed(_))));
        }
        for address in ["192.0.2.1:1", "localhost.example:1", "127.0.0.1.example:1", "0.0.0.0:1"] {
            let refusal = peers("127.0.0.1", &[]).check(address);
            assert!(matches!(refusal, Err(Error::PeerNotAllowed(_))), "{address}");
        }
    }

    #[test]
    fn a_listed_host_is_allowed_on_its_port_or_on_any() {
        let peers = peers("0.0.0.0", &["a.example", "b.example:5", "[2001:db8::1]:5"]);
        for address in
            ["a.example:9", "A.Example:9,b.example:5", "b.example:5", "[2001:db8:0::1]:5"]
        {
            assert!(peers.check(address).is_ok(), "{address}");
        }
        for address in ["b.example:6", "a.example:9,c.example:5", "x.a.example:9"] {
            assert!(matches!(peers.check(address), Err(Error::PeerNotAllowed(_))), "{address}");
        }
    }

    #[test]
    fn an_address_is_a_host_and_a_port_and_nothing_else() {
        let peers = peers("127.0.0.1", &["a.example"]);
        for address in
            ["", ":1", "a.example", "a.example:1@b.example:1", "a.example:1/x", "a.example:99999"]
        {
            assert!(matches!(peers.check(address), Err(Error::InvalidRequest(_))), "{address}");
        }
    }
}
