//! A client's cluster, TLS and token, and the rule that keeps a token off an open network.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::address::Candidate;
use super::connector::Connector;
use crate::{Result, Tls, Token, tls};

#[derive(Clone, Debug, Default)]
pub(crate) struct Access {
    pub tls: Option<Tls>,
    pub token: Option<Token>,
    pub allows_plaintext: bool,
    pub connector: Connector,
    /// The id of the cluster that the client uses, once it has met one.
    pub cluster: Arc<Mutex<Option<String>>>,
}

impl Access {
    pub fn cluster(&self) -> MutexGuard<'_, Option<String>> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Judges the record that is dialled, since a name can stand for anything.
    pub fn check_fit_for_tokens(&self, to: &Candidate) -> Result<()> {
        if self.tls.is_some()
            || self.allows_plaintext
            || to.socket.ip().to_canonical().is_loopback()
        {
            return Ok(());
        }
        Err(tls::failure(format!(
            "a token would go to {to} unencrypted: turn TLS on, or allow plaintext"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_fit(access: &Access, socket: &str) -> bool {
        let address = "localhost:1".parse().unwrap();
        let socket = socket.parse().unwrap();
        access.check_fit_for_tokens(&Candidate { address, socket, has_others: false }).is_ok()
    }

    #[test]
    fn a_token_leaves_the_machine_only_under_tls_or_by_consent() {
        let plain = Access::default();
        for socket in ["127.0.0.1:1", "127.3.2.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(is_fit(&plain, socket), "{socket}");
        }
        for socket in ["192.0.2.1:1", "[2001:db8::1]:1"] {
            assert!(!is_fit(&plain, socket), "{socket}");
            assert!(is_fit(&Access { allows_plaintext: true, ..plain.clone() }, socket));
            assert!(is_fit(&Access { tls: Some(Tls::system_roots()), ..plain.clone() }, socket));
        }
    }
}
