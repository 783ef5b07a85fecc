//! Bearer tokens and their roles. No message here quotes a token.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use subtle::ConstantTimeEq;
use tonic::metadata::AsciiMetadataValue;

use super::tls::read_text;

const TOKEN_BYTES: std::ops::RangeInclusive<usize> = 16..=512;

/// What a token may do. Each of the first three may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Read,
    Write,
    Admin,
    /// The calls between replicas, and no others.
    Replica,
}

impl Role {
    pub(crate) fn allows(self, needed: Self) -> bool {
        self == needed || (self != Self::Replica && needed < self)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Where the tokens of one role come from. Either may have several, for a rotation.
pub struct TokenSource {
    pub role: Role,
    pub file: Option<PathBuf>,
    pub variable: Option<String>,
}

#[derive(Default, PartialEq)]
pub(crate) struct Tokens(Vec<(String, Role)>);

impl Tokens {
    pub(super) fn read(sources: &[TokenSource]) -> anyhow::Result<Self> {
        let mut tokens = Vec::<(String, Role)>::new();
        for &TokenSource { role, ref file, ref variable } in sources {
            let file = file.as_deref().map(read_text).transpose()?;
            for (index, token) in
                file.iter().chain(variable).flat_map(|it| it.split_whitespace()).enumerate()
            {
                ensure!(
                    TOKEN_BYTES.contains(&token.len())
                        && token.bytes().all(|it| it.is_ascii_graphic()),
                    "{role} token {} is not 16 to 512 printable ASCII characters",
                    index + 1
                );
                if let Some((_, other)) =
                    tokens.iter().find(|(it, other)| it == token && *other != role)
                {
                    anyhow::bail!("one token has both the {other} and the {role} role");
                }
                tokens.push((token.into(), role));
            }
        }
        Ok(Self(tokens))
    }

    pub(super) fn check_each_source_has_one(&self, sources: &[TokenSource]) -> anyhow::Result<()> {
        sources.iter().try_for_each(|source| {
            let token = self.0.iter().find(|(_, role)| *role == source.role);
            token
                .map(drop)
                .with_context(|| format!("the source of {} tokens is empty", source.role))
        })
    }

    /// The role of the token in an `authorization` header. The time taken tells at most whether
    /// some token has its length.
    pub(crate) fn role(&self, authorization: &[u8]) -> Option<Role> {
        let (scheme, given) = authorization.split_at_checked("Bearer ".len())?;
        let matching =
            self.0.iter().filter(|(token, _)| token.as_bytes().ct_eq(given.trim_ascii()).into());
        matching
            .fold(None, |_, (_, role)| Some(*role))
            .filter(|_| scheme.eq_ignore_ascii_case(b"Bearer "))
    }

    /// The first replica token.
    pub(super) fn replica_authorization(&self) -> Option<AsciiMetadataValue> {
        let (token, _) = self.0.iter().find(|(_, role)| *role == Role::Replica)?;
        let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}
