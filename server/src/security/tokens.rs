//! Bearer tokens and their roles. No message here quotes a token.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use subtle::ConstantTimeEq;
use tonic::metadata::AsciiMetadataValue;

use super::role::{Access, Role, TOKEN_RULE, is_valid_token};
use super::scoped::ScopedTokens;
use super::tls::read_text;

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
            ensure!(is_valid_token(token), "{} token {number} is not {TOKEN_RULE}", self.role);
            Ok(token.into())
        };
        text.split_whitespace().zip(1..).map(check).collect()
    }
}

/// Where all tokens come from.
#[derive(Default)]
pub struct TokenSources {
    pub by_role: Vec<TokenSource>,
    pub scoped_file: Option<PathBuf>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Tokens {
    unscoped: Vec<(String, Role)>,
    scoped: Arc<ScopedTokens>,
}

impl Tokens {
    /// The scoped file may be empty, as it is before the first tenant.
    pub(super) fn read(sources: &TokenSources) -> anyhow::Result<Self> {
        let mut tokens = Self::default();
        for source in &sources.by_role {
            let new = source.read()?;
            ensure!(!new.is_empty(), "the source of {} tokens is empty", source.role);
            tokens.replace(source.role, new)?;
        }
        sources.scoped_file.iter().try_for_each(|file| tokens.replace_scoped(file))?;
        Ok(tokens)
    }

    /// What the sources hold now, and their faults. A faulty one keeps its old tokens, and does not
    /// hold up a revocation in another.
    pub(super) fn reread(&self, sources: &TokenSources) -> (Self, Vec<anyhow::Error>) {
        let mut tokens = self.clone();
        let reread = |source: &TokenSource| tokens.replace(source.role, source.read()?);
        let mut faults: Vec<_> =
            sources.by_role.iter().map(reread).filter_map(Result::err).collect();
        faults.extend(sources.scoped_file.as_ref().and_then(|it| tokens.replace_scoped(it).err()));
        (tokens, faults)
    }

    /// A token that is unscoped too is a fault, and has only its scopes.
    fn replace_scoped(&mut self, file: &Path) -> anyhow::Result<()> {
        self.scoped = self.scoped.reread(&read_text(file)?).context(file.display().to_string())?;
        match self.unscoped.iter().find(|(token, _)| self.scoped.grants(token.as_bytes()).is_some())
        {
            Some((_, role)) => {
                Err(anyhow!("one token is scoped, and has the {role} role everywhere"))
            }
            None => Ok(()),
        }
    }

    /// Leaves out a token that has another role.
    fn replace(&mut self, role: Role, tokens: Vec<String>) -> anyhow::Result<()> {
        self.unscoped.retain(|(_, its_role)| *its_role != role);
        let mut outcome = Ok(());
        for token in tokens {
            match self.unscoped.iter().find(|(it, other)| *it == token && *other != role) {
                Some((_, other)) => {
                    outcome = Err(anyhow!("one token has both the {other} and the {role} role"));
                }
                None => self.unscoped.push((token, role)),
            }
        }
        self.unscoped.sort_by_key(|(_, role)| *role);
        outcome
    }

    /// What the token in an `authorization` header may do. The time taken tells at most whether
    /// some token has its length.
    pub(crate) fn access(&self, authorization: &[u8]) -> Option<Access> {
        let (scheme, given) = authorization.split_at_checked("Bearer ".len())?;
        let mut found = None;
        // With no early exit, so that the time does not tell which token it was.
        for (token, role) in &self.unscoped {
            if token.as_bytes().ct_eq(given.trim_ascii()).into() {
                found = Some(Access::Everywhere(*role));
            }
        }
        let scoped = self.scoped.grants(given.trim_ascii()).cloned().map(Access::Scoped);
        scoped.or(found).filter(|_| scheme.eq_ignore_ascii_case(b"Bearer "))
    }

    /// The first replica token.
    pub(super) fn replica_authorization(&self) -> Option<AsciiMetadataValue> {
        let (token, _) = self.unscoped.iter().find(|(_, role)| *role == Role::Replica)?;
        let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}
