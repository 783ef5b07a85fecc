//! The usual mistakes with TLS, each in plain words and with the way out. Clients, replicas and a
//! server that looks at its own certificate all take the words from here.

use std::error::Error as StdError;
use std::{fmt, io, iter};

use prost_types::Timestamp;
use tokio_rustls::rustls::{self, AlertDescription, CertificateError};

/// Why a handshake fails. Its text goes on from the server's name, and stays the same for as long
/// as the mistake does, so that a log need not repeat it.
#[derive(Clone, Debug)]
pub enum TlsMistake {
    /// Only the caller has TLS on.
    ServerHasNoTls,
    /// Only the server has TLS on.
    CallerHasNoTls,
    /// The server has TLS on, and does not offer HTTP/2 over it.
    NoHttp2,
    /// No authority that the caller trusts signed the certificate.
    UnknownAuthority,
    /// The server shows an authority's certificate as its own.
    IsAuthority,
    /// The certificate has no subjectAltName.
    NoNames,
    /// The certificate lacks the name that was dialled.
    OtherName {
        /// The name that was dialled.
        expected: String,
        /// The names that it has.
        presented: Vec<String>,
    },
    /// With the certificate's end, in seconds since the Unix epoch.
    Expired(i64),
    /// With the certificate's start, in seconds since the Unix epoch.
    NotYetValid(i64),
    /// In the words of the TLS library.
    Other(String),
}

impl TlsMistake {
    /// The mistake that caused `error`, if it is one of TLS.
    pub fn behind(error: &(dyn StdError + 'static)) -> Option<Self> {
        let causes = iter::successors(Some(error), |&cause| cause.source());
        // An error of TLS lies inside an I/O error, which does not give it as its source.
        let mut inner = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref());
        Some(match inner.find_map(|inner| inner.downcast_ref())? {
            rustls::Error::InvalidMessage(_) => Self::ServerHasNoTls,
            rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol) => Self::NoHttp2,
            rustls::Error::InvalidCertificate(refusal) => Self::of_certificate(refusal),
            other => Self::Other(other.to_string()),
        })
    }

    /// A whole sentence.
    pub fn of_server(&self, server: impl fmt::Display) -> String {
        format!("{server} {self}")
    }

    fn of_certificate(refusal: &CertificateError) -> Self {
        match refusal {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                Self::UnknownAuthority
            }
            CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => {
                Self::NoNames
            }
            CertificateError::NotValidForNameContext { expected, presented } => Self::OtherName {
                expected: expected.to_str().into(),
                presented: presented.iter().map(|name| bare_name(name)).collect(),
            },
            CertificateError::ExpiredContext { not_after, .. } => {
                Self::Expired(not_after.as_secs() as i64)
            }
            CertificateError::NotValidYetContext { not_before, .. } => {
                Self::NotYetValid(not_before.as_secs() as i64)
            }
            // rustls has no variant for this one.
            CertificateError::Other(cause) if cause.to_string() == "CaUsedAsEndEntity" => {
                Self::IsAuthority
            }
            other => Self::Other(format!("its certificate is refused: {other}")),
        }
    }
}

impl fmt::Display for TlsMistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ServerHasNoTls => f.write_str(
                "does not speak TLS, and its caller has TLS on: give that server --tls-cert and \
                 --tls-key, or turn the caller's TLS off",
            ),
            Self::CallerHasNoTls => f.write_str(
                "speaks TLS, and its caller has TLS off: turn it on, as --tls-ca does for a \
                 command and --tls-cert for a replica",
            ),
            Self::NoHttp2 => f.write_str(
                "does not speak HTTP/2, which gRPC needs: turn http2 on in the proxy",
            ),
            Self::UnknownAuthority => f.write_str(
                "has a certificate from an unknown authority: give the CA that signed it, or the \
                 certificate itself if it is self-signed, as with --tls-ca",
            ),
            Self::IsAuthority => f.write_str(
                "shows an authority's certificate (CA:TRUE) as its own, as plain `openssl req \
                 -x509` makes: make it again with `-addext basicConstraints=critical,CA:FALSE`",
            ),
            Self::NoNames => f.write_str(
                "has a certificate with no subjectAltName, and a CN does not count: make it again \
                 with the server's names, as in `-addext subjectAltName=DNS:localhost,IP:127.0.0.1`",
            ),
            Self::OtherName { expected, presented } => write!(
                f,
                "has another name: its certificate is for {}. Dial such a name, set it as a \
                 client's TLS server name (--tls-server-name), or add {expected} to the \
                 certificate's subjectAltName",
                presented.join(", ")
            ),
            Self::Expired(end) => write!(
                f,
                "has a certificate that expired at {}: renew it, which needs no restart. If that \
                 time is still to come, set this machine's clock right",
                date(*end)
            ),
            Self::NotYetValid(start) => write!(
                f,
                "has a certificate that is not valid until {}: wait, or set the clock right on \
                 this machine or on the one that made the certificate",
                date(*start)
            ),
            Self::Other(cause) => write!(f, "failed the TLS handshake: {cause}"),
        }
    }
}

/// Seconds since the Unix epoch, as RFC 3339 writes them.
pub fn date(seconds: i64) -> String {
    Timestamp { seconds, nanos: 0 }.to_string()
}

/// rustls writes a name as `DnsName("a.example")` or `IpAddress(127.0.0.1)`.
fn bare_name(name: &str) -> String {
    let inside = name.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'));
    inside.unwrap_or(name).trim_matches('"').escape_debug().to_string()
}
