//! Tokens that have a role only for the names under some prefixes. No message here quotes a line,
//! since any word of a faulty one may be a token.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use subtle::ConstantTimeEq;
use xxhash_rust::xxh3::xxh3_128;

use super::role::{Grant, Role, TOKEN_RULE, is_valid_token};
use crate::catalog::Prefix;

/// There may be one for each tenant, so they are found by a keyed hash and not one by one.
#[derive(Default)]
pub(super) struct ScopedTokens {
    grants: HashMap<Secret, Arc<[Grant]>>,
    /// Of the file's text, which spares reading it again.
    digest: u128,
}

#[derive(Eq)]
struct Secret(Box<[u8]>);

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl PartialEq for ScopedTokens {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl ScopedTokens {
    /// Those in `text`, which are `self` if that was read from the same.
    pub(super) fn reread(self: &Arc<Self>, text: &str) -> anyhow::Result<Arc<Self>> {
        let digest = xxh3_128(text.as_bytes());
        if digest == self.digest {
            return Ok(Arc::clone(self));
        }
        let mut grants = HashMap::<_, Vec<_>>::new();
        for (line, number) in text.lines().map(str::trim).zip(1_u64..) {
            if !line.is_empty() && !line.starts_with('#') {
                let (grant, token) = parse_line(line).with_context(|| format!("line {number}"))?;
                grants.entry(Secret(token.as_bytes().into())).or_default().push(grant);
            }
        }
        let grants = grants.into_iter().map(|(token, grants)| (token, grants.into())).collect();
        Ok(Arc::new(Self { grants, digest }))
    }

    pub(super) fn grants(&self, token: &[u8]) -> Option<&Arc<[Grant]>> {
        self.grants.get(&Secret(token.into()))
    }
}

fn parse_line(line: &str) -> anyhow::Result<(Grant, &str)> {
    let [role, prefix, token] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("expected three words: ROLE PREFIX TOKEN");
    };
    let is_named = |known: &Role| known.to_string().eq_ignore_ascii_case(role);
    let role = [Role::Read, Role::Write, Role::Admin].into_iter().find(is_named);
    let role = role.context("the role, its first word, must be read, write or admin")?;
    let prefix = Prefix::new(prefix).map_err(|fault| anyhow!("the prefix {fault}"))?;
    ensure!(is_valid_token(token), "the token, its third word, is not {TOKEN_RULE}");
    Ok((Grant { role, prefix }, token))
}
