//! The addresses that a client was given, and the replicas that they stand for.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use tonic::codegen::http::uri::Authority;

use crate::{Error, ErrorKind, Result};

/// At least one `HOST:PORT`, and none twice.
#[derive(Clone)]
pub(crate) struct Addresses(Arc<[Authority]>);

impl Addresses {
    pub fn parse(list: &str) -> Result<Self> {
        let mut addresses = Vec::new();
        for address in list.split(',').map(str::trim).map(parse_one) {
            let address = address?;
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Ok(Self(addresses.into()))
    }

    /// Whether `list` is to be dialled over TLS: all of it, or none.
    pub fn need_tls(list: &str, is_asked_for: bool) -> Result<bool> {
        let has = |scheme| list.split(',').any(|address| address.trim().starts_with(scheme));
        let need_tls = is_asked_for || has("https://");
        if need_tls && has("http://") {
            let message = format!("TLS is on, but {list:?} asks for plaintext with http://");
            return Err(Error::new(ErrorKind::InvalidAddress, message));
        }
        Ok(need_tls)
    }

    pub fn all(&self) -> &[Authority] {
        &self.0
    }
}

fn parse_one(addr: &str) -> Result<Authority> {
    let bare = addr.strip_prefix("http://").or(addr.strip_prefix("https://"));
    let bare = bare.map_or(addr, |rest| rest.trim_end_matches('/'));
    let is_host_and_port = |authority: &Authority| {
        !authority.host().is_empty() && authority.port().is_some() && !bare.contains('@')
    };
    bare.parse().ok().filter(is_host_and_port).ok_or_else(|| {
        // A server's list of shards has semicolons.
        let hint = if addr.contains(';') { "; put commas between addresses" } else { "" };
        let message = format!("the address {addr:?} is not HOST:PORT or http[s]://HOST:PORT{hint}");
        Error::new(ErrorKind::InvalidAddress, message)
    })
}

impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Authority::as_str).collect::<Vec<_>>().join(","))
    }
}

/// One record of one address.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub address: Authority,
    pub socket: SocketAddr,
    /// The client knows of another replica.
    pub has_others: bool,
}

impl Candidate {
    /// The candidates of one of `addresses`.
    pub fn all(addresses: &Addresses, address: &Authority, records: &[SocketAddr]) -> Vec<Self> {
        // One record of each family, as `localhost` has, is one server.
        let is_sibling = |a: &SocketAddr, b: &SocketAddr| a != b && a.is_ipv4() == b.is_ipv4();
        let has_others = addresses.all().len() > 1
            || records.iter().any(|a| records.iter().any(|b| is_sibling(a, b)));
        records
            .iter()
            .map(|&socket| Self { address: address.clone(), socket, has_others })
            .collect()
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address.as_str().parse::<SocketAddr>() {
            Ok(_) => write!(f, "{}", self.address),
            Err(_) => write!(f, "{} ({})", self.address, self.socket.ip()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        for good in ["localhost:1", "127.0.0.1:1", "[::1]:1", "http://a.b:1", "https://a:1/"] {
            assert_eq!(parse_one(good).unwrap().port_u16(), Some(1), "{good}");
        }
        for bad in ["", "a", ":1", "a:", "a:65536", "ftp://a:1", "a:1/b", "a:1@b:2", "a b:1"] {
            assert_eq!(parse_one(bad).unwrap_err().kind(), ErrorKind::InvalidAddress, "{bad}");
        }
    }

    #[test]
    fn a_list_has_each_address_once_and_no_gaps() {
        assert_eq!(Addresses::parse("a:1, http://b:1,A:1").unwrap().to_string(), "a:1,b:1");
        for bad in ["a:1,", ",a:1", "a,b:1"] {
            assert!(Addresses::parse(bad).is_err(), "{bad}");
        }
        let refusal = Addresses::parse("a:1;b:1").err().unwrap();
        assert!(refusal.message().contains("commas"), "{refusal}");
    }

    #[test]
    fn each_record_is_a_candidate_and_two_families_are_one_server() {
        let addresses = Addresses::parse("a:1").unwrap();
        let candidates = |records: [&str; 2]| {
            Candidate::all(&addresses, &addresses.all()[0], &records.map(|it| it.parse().unwrap()))
        };
        let replicas = candidates(["127.0.0.1:1", "127.0.0.2:1"]);
        assert_eq!(replicas[1].to_string(), "a:1 (127.0.0.2)");
        assert!(replicas.iter().all(|candidate| candidate.has_others));
        assert!(!candidates(["127.0.0.1:1", "[::1]:1"])[0].has_others);
    }
}
