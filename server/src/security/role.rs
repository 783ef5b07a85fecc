//! What a token is, and what it may do.

use std::fmt;
use std::sync::Arc;

use crate::catalog::Prefix;

pub(super) const TOKEN_RULE: &str = "16 to 512 printable ASCII characters";

pub(super) fn is_valid_token(token: &str) -> bool {
    (16..=512).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic())
}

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

/// Where a token has which role.
#[derive(Clone)]
pub(crate) enum Access {
    Everywhere(Role),
    /// At least one.
    Scoped(Arc<[Grant]>),
}

/// A role for the names that start with a prefix.
pub(crate) struct Grant {
    pub(crate) role: Role,
    pub(crate) prefix: Prefix,
}

impl Access {
    /// The most that it has anywhere.
    pub(crate) fn highest_role(&self) -> Role {
        match self {
            Self::Everywhere(role) => *role,
            Self::Scoped(grants) => grants.iter().map(|it| it.role).fold(Role::Read, Role::max),
        }
    }
}

/// For the log, where the first grant is enough to tell whose token it is.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.highest_role())?;
        let Self::Scoped(grants) = self else { return Ok(()) };
        grants.iter().take(1).try_for_each(|it| write!(f, ", scoped to {}", it.prefix.as_str()))
    }
}
