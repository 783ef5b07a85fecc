//! Bearer tokens and their roles. No message here quotes a token.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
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
    /// The environment variable that holds tokens of this role.
    pub(crate) fn token_variable(self) -> String {
        format!("BLOOMSMITH_{self}_TOKEN").to_uppercase()
    }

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

impl TokenSource {
    fn read(&self) -> anyhow::Result<Vec<String>> {
        let mut tokens = Vec::new();
        if let Some(file) = &self.file {
            tokens.extend(self.parse(&read_text(file)?).context(file.display().to_string())?);
        }
        if let Some(text) = &self.variable {
            tokens.extend(self.parse(text).context(self.role.token_variable())?);
        }
        Ok(tokens)
    }

    fn parse(&self, text: &str) -> anyhow::Result<Vec<String>> {
        let check = |(token, number): (&str, usize)| {
            ensure!(
                TOKEN_BYTES.contains(&token.len()) && token.bytes().all(|it| it.is_ascii_graphic()),
                "{} token {number} is not 16 to 512 printable ASCII characters",
                self.role
            );
            Ok(token.into())
        };
        text.split_whitespace().zip(1..).map(check).collect()
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Tokens(Vec<(String, Role)>);

impl Tokens {
    pub(super) fn read(sources: &[TokenSource]) -> anyhow::Result<Self> {
        let mut tokens = Self::default();
        for source in sources {
            let new = source.read()?;
            ensure!(!new.is_empty(), "the source of {} tokens is empty", source.role);
            tokens.replace(source.role, new)?;
        }
        Ok(tokens)
    }

    /// What the sources hold now, and their faults. A faulty one keeps its old tokens, and does not
    /// hold up a revocation in another.
    pub(super) fn reread(&self, sources: &[TokenSource]) -> (Self, Vec<anyhow::Error>) {
        let mut tokens = self.clone();
        let reread = |source: &TokenSource| tokens.replace(source.role, source.read()?);
        let faults = sources.iter().map(reread).filter_map(Result::err).collect();
        (tokens, faults)
    }

    /// Leaves out a token that has another role.
    fn replace(&mut self, role: Role, tokens: Vec<String>) -> anyhow::Result<()> {
        self.0.retain(|(_, its_role)| *its_role != role);
        let mut outcome = Ok(());
        for token in tokens {
            match self.0.iter().find(|(it, other)| *it == token && *other != role) {
                Some((_, other)) => {
                    outcome = Err(anyhow!("one token has both the {other} and the {role} role"));
                }
                None => self.0.push((token, role)),
            }
        }
        self.0.sort_by_key(|(_, role)| *role);
        outcome
    }

    /// The role of the token in an `authorization` header. The time taken tells at most whether
    /// some token has its length.
    pub(crate) fn role(&self, authorization: &[u8]) -> Option<Role> {
        let (scheme, given) = authorization.split_at_checked("Bearer ".len())?;
        let mut found = None;
        // With no early exit, so that the time does not tell which token it was.
        for (token, role) in &self.0 {
            if token.as_bytes().ct_eq(given.trim_ascii()).into() {
                found = Some(*role);
            }
        }
        found.filter(|_| scheme.eq_ignore_ascii_case(b"Bearer "))
    }

    /// The first replica token.
    pub(super) fn replica_authorization(&self) -> Option<AsciiMetadataValue> {
        let (token, _) = self.0.iter().find(|(_, role)| *role == Role::Replica)?;
        let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}
