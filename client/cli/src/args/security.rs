//! The flags for TLS and tokens.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bloomsmith_client::{ClientBuilder, MergeFrom, Tls, Token};
use clap::Args;

use crate::environment::variable;

/// A token is never a flag, since any user of the machine can read those.
const TOKEN_VARIABLE: &str = "BLOOMSMITH_TOKEN";

#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct Security {
    /// Use TLS, and trust the system's authorities
    #[arg(long, global = true, display_order = 102)]
    tls: bool,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE", display_order = 103)]
    #[arg(env = "BLOOMSMITH_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// Use TLS, and expect this name in the certificate instead of the server's host
    #[arg(long, global = true, value_name = "NAME", display_order = 104)]
    tls_server_name: Option<String>,
    /// Show the first token in this file; or set BLOOMSMITH_TOKEN
    #[arg(long, global = true, value_name = "FILE", display_order = 105)]
    #[arg(env = "BLOOMSMITH_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Send a token to another machine without TLS, as inside a service mesh
    #[arg(long, global = true, display_order = 106, env = "BLOOMSMITH_ALLOW_PLAINTEXT")]
    allow_plaintext: bool,
}

impl Security {
    /// What to add to a refusal for lack of a token. None if one was given.
    pub fn token_hint(&self) -> Option<String> {
        let has_token = self.token_file.is_some() || variable(TOKEN_VARIABLE).is_some();
        (!has_token).then(|| format!("Give --token-file, or set {TOKEN_VARIABLE}"))
    }

    pub fn apply(&self, mut client: ClientBuilder) -> Result<ClientBuilder> {
        if let Some(tls) = tls(self.tls, self.tls_ca.as_deref(), self.tls_server_name.as_deref())? {
            client = client.tls(tls);
        }
        if let Some(file) = &self.token_file {
            client = client.token(Token::file(file)?);
        } else if let Some(token) = variable(TOKEN_VARIABLE) {
            client = client.token(Token::new(token.to_string_lossy()).context(TOKEN_VARIABLE)?);
        }
        Ok(if self.allow_plaintext { client.allow_plaintext() } else { client })
    }
}

#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
#[group(requires = "peer")]
pub struct PeerSecurity {
    /// Dial the peer over TLS, and trust the authorities of the target's system
    #[arg(long)]
    peer_tls: bool,
    /// Dial the peer over TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    peer_tls_ca: Option<PathBuf>,
    /// Dial the peer over TLS, and expect this name in its certificate
    #[arg(long, value_name = "NAME")]
    peer_tls_server_name: Option<String>,
    /// Show the peer the first token in this file
    #[arg(long, value_name = "FILE")]
    peer_token_file: Option<PathBuf>,
}

impl PeerSecurity {
    pub fn apply(&self, mut from: MergeFrom) -> Result<MergeFrom> {
        let ca = self.peer_tls_ca.as_deref();
        let name = self.peer_tls_server_name.as_deref();
        if let Some(tls) = tls(self.peer_tls, ca, name)? {
            from = from.peer_tls(tls);
        }
        if let Some(file) = &self.peer_token_file {
            from = from.peer_token(Token::file(file)?);
        }
        Ok(from)
    }
}

/// Any of the three turns TLS on.
fn tls(is_on: bool, ca: Option<&Path>, server_name: Option<&str>) -> Result<Option<Tls>> {
    if !is_on && ca.is_none() && server_name.is_none() {
        return Ok(None);
    }
    let mut tls = match ca {
        Some(file) => Tls::ca_file(file)?,
        None => Tls::system_roots(),
    };
    if let Some(name) = server_name {
        tls = tls.server_name(name)?;
    }
    Ok(Some(tls))
}
