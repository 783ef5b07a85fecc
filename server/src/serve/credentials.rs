//! The flags for TLS and tokens, and the rule that a server which others can reach needs both.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use bloomsmith_cli::environment::variable;

use crate::security::{Role, Security, TlsFiles, TokenSource, TokenSources};

#[derive(clap::Args, Default)]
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
    /// Tokens that have a role only for the names under a prefix, as lines of "ROLE PREFIX TOKEN"
    #[arg(long, env = "BLOOMSMITH_SCOPED_TOKEN_FILE", value_name = "FILE")]
    scoped_token_file: Option<PathBuf>,
    /// Tokens of the replicas, of which this one shows the first; or set BLOOMSMITH_REPLICA_TOKEN
    #[arg(long, env = "BLOOMSMITH_REPLICA_TOKEN_FILE", value_name = "FILE")]
    replica_token_file: Option<PathBuf>,
    /// Go without TLS on an address other than loopback, as inside a service mesh
    #[arg(long, env = "BLOOMSMITH_ALLOW_PLAINTEXT")]
    pub(super) allow_plaintext: bool,
    /// Go without tokens on an address other than loopback, as inside a service mesh
    #[arg(long, env = "BLOOMSMITH_ALLOW_ANONYMOUS")]
    allow_anonymous: bool,
}

impl Credentials {
    pub(super) fn load(&self, is_loopback: bool, is_replica: bool) -> anyhow::Result<Security> {
        // The variable may be meant for client commands.
        ensure!(
            self.tls_ca.is_none()
                || self.tls_cert.is_some()
                || variable("BLOOMSMITH_TLS_CA").is_some(),
            "--tls-ca does not turn a server's TLS on: give --tls-cert and --tls-key"
        );
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        let tls = tls.map(|(certificate, key)| TlsFiles {
            certificate,
            key,
            authority: self.tls_ca.clone(),
        });
        let security = Security::load(tls, self.token_sources())?;

        if !security.guards_clients() && !self.allow_anonymous {
            check_no_token_was_meant()?;
        }

        let mut lacks = Vec::new();
        if !security.has_tls() && !self.allow_plaintext {
            lacks.push("TLS (--tls-cert and --tls-key, or --allow-plaintext to go without)");
        }
        if !security.guards_clients() && !self.allow_anonymous {
            lacks.push(
                "tokens (--admin-token-file and the like, or --allow-anonymous to go without)",
            );
        }
        ensure!(
            is_loopback || lacks.is_empty(),
            "this server is not on loopback alone, so it needs {}",
            lacks.join(" and ")
        );
        ensure!(
            !is_replica || !security.guards_clients() || security.guards_replicas(),
            "clients need tokens here, so replicas need their own: give --replica-token-file"
        );
        Ok(security)
    }

    /// A token is never a flag, since any user of the machine can read those.
    fn token_sources(&self) -> TokenSources {
        let files = [
            (Role::Read, &self.read_token_file),
            (Role::Write, &self.write_token_file),
            (Role::Admin, &self.admin_token_file),
            (Role::Replica, &self.replica_token_file),
        ];
        let source = |(role, file): (Role, &Option<PathBuf>)| {
            let variable = variable(role.token_variable());
            TokenSource {
                role,
                file: file.clone(),
                variable: variable.map(|it| it.to_string_lossy().into()),
            }
        };
        let sources = files.into_iter().map(source);
        TokenSources {
            by_role: sources.filter(|it| it.file.is_some() || it.variable.is_some()).collect(),
            scoped_file: self.scoped_token_file.clone(),
        }
    }
}

/// An empty variable counts as unset, but a secret that failed to arrive must not open the server.
fn check_no_token_was_meant() -> anyhow::Result<()> {
    let variables = [Role::Read, Role::Write, Role::Admin].map(Role::token_variable);
    let names = variables.into_iter().flat_map(|name| [format!("{name}_FILE"), name]);
    for name in names.chain(["BLOOMSMITH_SCOPED_TOKEN_FILE".into()]) {
        if std::env::var_os(&name).is_some() {
            bail!(
                "{name} is empty, and clients have no other token: give one, or --allow-anonymous"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(credentials: &Credentials, is_loopback: bool, is_replica: bool) -> Option<String> {
        credentials.load(is_loopback, is_replica).err().map(|error| error.to_string())
    }

    #[test]
    fn each_waiver_waives_only_what_it_names() {
        for (allow_plaintext, allow_anonymous) in
            [(false, false), (true, false), (false, true), (true, true)]
        {
            let credentials =
                Credentials { allow_plaintext, allow_anonymous, ..Default::default() };
            assert_eq!(refusal(&credentials, true, false), None);
            let refusal = refusal(&credentials, false, false);
            assert_eq!(refusal.is_none(), allow_plaintext && allow_anonymous);
            let refusal = refusal.unwrap_or_default();
            assert_eq!(refusal.contains("--allow-plaintext"), !allow_plaintext);
            assert_eq!(refusal.contains("--allow-anonymous"), !allow_anonymous);
        }
    }

    #[test]
    fn a_waiver_does_not_switch_off_tokens_that_are_given() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "0123456789abcdef").unwrap();
        for allow_anonymous in [false, true] {
            let read_token_file = Some(file.path().into());
            let credentials = Credentials {
                read_token_file,
                allow_plaintext: true,
                allow_anonymous,
                ..Default::default()
            };
            assert!(credentials.load(false, false).unwrap().guards_clients());
            assert!(refusal(&credentials, false, true).unwrap().contains("--replica-token-file"));
        }
    }
}
