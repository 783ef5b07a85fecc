//! The server's certificate and tokens, read from files that may change while it runs.

mod certificates;
mod role;
mod scoped;
mod tls;
mod tokens;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bloomsmith_client::tls_mistake::TlsMistake;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Endpoint;

use crate::platform::SteadyClock;
pub(crate) use certificates::Certificates;
pub(crate) use role::Access;
#[cfg(test)]
pub(crate) use role::Grant;
pub use role::Role;
use tls::Tls;
pub use tls::TlsFiles;
pub(crate) use tokens::Tokens;
pub use tokens::{TokenSource, TokenSources};

/// Files are read again this often. Kubernetes replaces a Secret's files with no signal.
const RELOAD_PERIOD: Duration = Duration::from_secs(1);

/// An editor or a shell's `>` empties a file before it fills it, so a change must last this long.
const SETTLING_TIME: Duration = Duration::from_millis(200);

const TRIAL_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

/// The default has neither TLS nor tokens.
#[derive(Default)]
pub struct Security {
    tls: Option<(TlsFiles, ArcSwap<Tls>)>,
    sources: TokenSources,
    tokens: ArcSwap<Tokens>,
}

impl Security {
    pub(crate) fn load(tls: Option<TlsFiles>, sources: TokenSources) -> anyhow::Result<Self> {
        let tokens = Tokens::read(&sources)?;
        let tls = match tls {
            Some(files) => {
                let loaded = Tls::new(files.read()?)?;
                Some((files, ArcSwap::from_pointee(loaded)))
            }
            None => None,
        };
        Ok(Self { tls, sources, tokens: ArcSwap::from_pointee(tokens) })
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Those in force. None without TLS.
    pub(crate) fn certificates(&self) -> Option<Certificates> {
        let (_, tls) = self.tls.as_ref()?;
        Some(tls.load().certificates.clone())
    }

    /// Why no new connection can be made to this server, if its certificate is out of date.
    pub(crate) fn certificate_problem(&self, clock: &SteadyClock) -> Option<String> {
        let (_, tls) = self.tls.as_ref()?;
        tls.load().certificates.problem(clock.wall_time())
    }

    /// Whether calls of clients need a token. Emptying a file later revokes its tokens, and never
    /// opens the server.
    pub(crate) fn guards_clients(&self) -> bool {
        self.sources.scoped_file.is_some()
            || self.sources.by_role.iter().any(|source| source.role != Role::Replica)
    }

    pub(crate) fn guards_replicas(&self) -> bool {
        self.sources.by_role.iter().any(|source| source.role == Role::Replica)
    }

    /// The same pointer until they change.
    pub(crate) fn tokens(&self) -> arc_swap::Guard<Arc<Tokens>> {
        self.tokens.load()
    }

    /// Shakes hands, if there is TLS.
    pub(crate) async fn accept<Io: AsyncRead + AsyncWrite + Unpin>(
        &self,
        io: Io,
    ) -> io::Result<Either<TlsStream<Io>, Io>> {
        let Some((_, tls)) = &self.tls else { return Ok(Either::Right(io)) };
        let handshake = tls.load().acceptor.accept(io).into_fallible();
        match handshake.await {
            Ok(io) => Ok(Either::Left(io)),
            Err((error, io)) => {
                // Closing now would reset the connection, and could lose the alert that says why.
                let _ = tokio::io::copy(&mut io.take(1 << 16), &mut tokio::io::sink()).await;
                Err(error)
            }
        }
    }

    /// The way to another replica.
    pub(crate) fn replica_endpoint(
        &self,
        address: &str,
    ) -> Result<Endpoint, tonic::transport::Error> {
        match &self.tls {
            None => Endpoint::from_shared(format!("http://{address}")),
            Some((_, tls)) => Endpoint::from_shared(format!("https://{address}"))?
                .tls_config(tls.load().client.clone()),
        }
    }

    /// Why TLS would refuse a new connection to a replica. None also if that does not answer.
    pub(crate) async fn try_handshake(&self, address: &str) -> Option<TlsMistake> {
        let endpoint = self.replica_endpoint(address).ok()?;
        let outcome = tokio::time::timeout(TRIAL_HANDSHAKE_TIMEOUT, endpoint.connect()).await;
        TlsMistake::behind(&outcome.ok()?.err()?)
    }

    /// What this replica shows to the others, and to nobody else.
    pub(crate) fn replica_authorization(&self) -> Option<AsciiMetadataValue> {
        self.tokens.load().replica_authorization()
    }

    /// Follows the files until it is dropped. What does not load leaves the old one in force.
    pub(crate) async fn keep_fresh(self: Arc<Self>) {
        let mut last_complaint = String::new();
        loop {
            tokio::time::sleep(RELOAD_PERIOD).await;
            let security = Arc::clone(&self);
            let errors =
                tokio::task::spawn_blocking(move || security.reload()).await.unwrap_or_default();
            let complaint =
                errors.iter().map(|error| format!("{error:#}")).collect::<Vec<_>>().join("; ");
            if !complaint.is_empty() && complaint != last_complaint {
                tracing::error!("keeping the credentials that were in force: {complaint}");
            }
            last_complaint = complaint;
        }
    }

    /// Returns what did not load. Blocks.
    fn reload(&self) -> Vec<anyhow::Error> {
        let mut errors = self.reload_tokens();
        errors.extend(self.reload_tls().err());
        errors
    }

    fn reload_tokens(&self) -> Vec<anyhow::Error> {
        let old = self.tokens.load_full();
        let (new, faults) = old.reread(&self.sources);
        if new != *old {
            std::thread::sleep(SETTLING_TIME);
            let (settled, _) = old.reread(&self.sources);
            if new == settled {
                self.tokens.store(Arc::new(new));
                tracing::info!("loaded new tokens");
            }
        }
        faults
    }

    fn reload_tls(&self) -> anyhow::Result<()> {
        let Some((files, tls)) = &self.tls else { return Ok(()) };
        let pem = files.read()?;
        if pem != tls.load().pem {
            tls.store(Arc::new(Tls::new(pem)?));
            tracing::info!("loaded a new certificate");
        }
        Ok(())
    }
}
