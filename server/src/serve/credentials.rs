//! The flags for TLS and tokens, and the rule that a server which others can reach needs both.

use std::path::PathBuf;

use anyhow::ensure;

use crate::security::{Role, Security, TlsFiles, TokenSource};

#[derive(clap::Args)]
pub(super) struct Credentials {
    /// The server's certificate chain, in PEM form. It and the files below are reloaded as they
    /// change
    #[arg(long, env = "BLOOMSMITH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, env = "BLOOMSMITH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authorities that sign the other replicas' certificates [default: the system's]
    #[arg(long, env = "BLOOMSMITH_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Tokens that may query, describe and export, one a line; or set BLOOMSMITH_READ_TOKEN
    #[arg(long, env = "BLOOMSMITH_READ_TOKEN_FILE", value_name = "FILE")]
    read_token_file: Option<PathBuf>,
    /// Tokens that may also add keys; or set BLOOMSMITH_WRITE_TOKEN
    #[arg(long, env = "BLOOMSMITH_WRITE_TOKEN_FILE", value_name = "FILE")]
    write_token_file: Option<PathBuf>,
    /// Tokens that may make every call of a client; or set BLOOMSMITH_ADMIN_TOKEN
    #[arg(long, env = "BLOOMSMITH_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
    /// Tokens of the replicas, of which this one shows the first; or set BLOOMSMITH_REPLICA_TOKEN
    #[arg(long, env = "BLOOMSMITH_REPLICA_TOKEN_FILE", value_name = "FILE")]
    replica_token_file: Option<PathBuf>,
    /// Go without TLS on an address other than loopback, as inside a service mesh
    #[arg(long, env = "BLOOMSMITH_ALLOW_PLAINTEXT")]
    allow_plaintext: bool,
    /// Go without tokens on an address other than loopback, as inside a service mesh
    #[arg(long, env = "BLOOMSMITH_ALLOW_ANONYMOUS")]
    allow_anonymous: bool,
}

impl Credentials {
    pub(super) fn load(&self, is_loopback: bool, is_replica: bool) -> anyhow::Result<Security> {
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        let tls = tls.map(|(certificate, key)| TlsFiles {
            certificate,
            key,
            authority: self.tls_ca.clone(),
        });
        let security = Security::load(tls, self.token_sources())?;

        let lacks = [
            (
                security.has_tls() || self.allow_plaintext,
                "TLS (--tls-cert and --tls-key, or --allow-plaintext to go without)",
            ),
            (
                security.guards_clients() || self.allow_anonymous,
                "tokens (--admin-token-file and the like, or --allow-anonymous to go without)",
            ),
        ];
        let lacks: Vec<_> = lacks.iter().filter(|(has, _)| !has).map(|(_, what)| *what).collect();
        ensure!(
            is_loopback || lacks.is_empty(),
            "other machines can reach this address, so it needs {}",
            lacks.join(" and ")
        );
        ensure!(
            !is_replica || !security.guards_clients() || security.guards_replicas(),
            "clients need tokens here, so replicas need their own: give --replica-token-file"
        );
        Ok(security)
    }

    /// A token is never a flag, since any user of the machine can read those.
    fn token_sources(&self) -> Vec<TokenSource> {
        let files = [
            (Role::Read, &self.read_token_file),
            (Role::Write, &self.write_token_file),
            (Role::Admin, &self.admin_token_file),
            (Role::Replica, &self.replica_token_file),
        ];
        let source = |(role, file): (Role, &Option<PathBuf>)| {
            let variable = std::env::var_os(format!("BLOOMSMITH_{role}_TOKEN").to_uppercase());
            TokenSource {
                role,
                file: file.clone(),
                variable: variable.map(|it| it.to_string_lossy().into()),
            }
        };
        files
            .into_iter()
            .map(source)
            .filter(|it| it.file.is_some() || it.variable.is_some())
            .collect()
    }
}
