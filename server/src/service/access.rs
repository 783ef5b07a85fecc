//! Who is calling, and what they may do. Only this file can make a permit.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::RwLock;

use super::audit::AuditEntry;
use crate::catalog::{Name, Prefix};
use crate::error::{Error, Result};
use crate::quoted::Quoted;
use crate::security::{Access, Role};

#[derive(Clone)]
pub(crate) struct Caller {
    /// None on a server that has no tokens for clients, where anyone may do anything. Clones
    /// share it, so that a stream follows its token.
    access: Option<Arc<RwLock<Access>>>,
    /// Of an administrative call.
    audit: Option<Arc<AuditEntry>>,
    token: Option<Arc<dyn Token>>,
}

/// What a caller has shown. The server's tokens may be reloaded while its call lasts.
pub(crate) trait Token: Send + Sync {
    /// What it allows now. None if the server's tokens are as they were when it was last asked.
    fn changed_access(&self) -> Result<Option<Access>>;
}

/// What a permit allows. Each includes reading.
pub(super) trait Right {
    const ROLE: Role;
}

pub(super) struct Read;
pub(super) struct Write;
pub(super) struct Admin;

impl Right for Read {
    const ROLE: Role = Role::Read;
}

impl Right for Write {
    const ROLE: Role = Role::Write;
}

impl Right for Admin {
    const ROLE: Role = Role::Admin;
}

/// A valid name, for which the caller has the right `R`.
pub(super) struct Permit<R> {
    subject: Subject,
    right: PhantomData<R>,
}

/// The filter that a call is about, for its errors. It allows nothing.
#[derive(Clone)]
pub(super) struct Subject {
    name: Name,
    is_caller_scoped: bool,
}

/// The caller may read every filter whose name starts with one of these.
pub(super) struct PrefixPermit {
    /// In order, and none starts with another.
    prefixes: Vec<String>,
}

/// The caller may change the template of this prefix.
pub(super) struct TemplatePermit {
    prefix: Prefix,
}

/// The caller has the right `R` for the server as a whole.
pub(super) struct ServerPermit<R>(PhantomData<R>);

/// Parts of the server that a call reaches only with a permit.
pub(super) struct Guarded<T>(T);

impl<T> Guarded<T> {
    pub(super) fn new(parts: T) -> Self {
        Self(parts)
    }

    pub(super) fn open<R>(&self, _: ServerPermit<R>) -> &T {
        &self.0
    }
}

impl Caller {
    pub(crate) fn new(access: Option<Access>, audit: Option<Arc<AuditEntry>>) -> Self {
        if let Some(audit) = &audit {
            audit.note_caller(access.as_ref());
        }
        Self { access: access.map(|access| Arc::new(access.into())), audit, token: None }
    }

    pub(crate) fn with_token(self, token: impl Token + 'static) -> Self {
        Self { token: Some(Arc::new(token)), ..self }
    }

    /// Fails if its token no longer has the role for any name.
    pub(crate) fn check_token_again(&self, needed: Role) -> Result<()> {
        if let (Some(token), Some(shared)) = (&self.token, &self.access)
            && let Some(access) = token.changed_access()?
        {
            *shared.write() = access;
        }
        self.check_role(needed)
    }

    /// Fails if its token no longer gives it `permit`.
    pub(super) fn authorize_again<R: Right>(&self, permit: &Permit<R>) -> Result<()> {
        self.check_token_again(R::ROLE)?;
        self.authorize_name::<R>(permit.name().clone()).map(drop)
    }

    /// `field` is where the request had the name.
    pub(super) fn authorize<R: Right>(
        &self,
        field: &'static str,
        name: String,
    ) -> Result<Permit<R>> {
        self.check_role(R::ROLE)?;
        let name = Name::new(field, name)?;
        self.note_name(name.as_str());
        self.authorize_name(name)
    }

    pub(super) fn authorize_name<R: Right>(&self, name: Name) -> Result<Permit<R>> {
        let allows = |access: &Access| match access {
            Access::Everywhere(role) => role.allows(R::ROLE),
            Access::Scoped(grants) => grants.iter().any(|grant| {
                grant.role.allows(R::ROLE) && name.as_str().starts_with(grant.prefix.as_str())
            }),
        };
        let access = self.access.as_ref().map(|access| access.read());
        if access.as_deref().is_some_and(|access| !allows(access)) {
            return Err(Error::OutOfScope { needed: R::ROLE, name: name.quoted() });
        }
        let is_caller_scoped = matches!(access.as_deref(), Some(Access::Scoped(_)));
        Ok(Permit { subject: Subject { name, is_caller_scoped }, right: PhantomData })
    }

    /// The part of `prefix` that the caller may read. It is refused only if there is none.
    pub(super) fn authorize_prefix(&self, prefix: String) -> Result<PrefixPermit> {
        self.check_role(Role::Read)?;
        let Some(Access::Scoped(grants)) = self.current_access() else {
            return Ok(PrefixPermit { prefixes: vec![prefix] });
        };
        let common = grants.iter().filter_map(|it| narrower_of(&prefix, it.prefix.as_str()));
        let mut prefixes: Vec<String> = common.map(String::from).collect();
        prefixes.sort();
        prefixes.dedup_by(|later, kept| later.starts_with(kept.as_str()));
        if prefixes.is_empty() {
            return Err(Error::OutOfScope { needed: Role::Read, name: Quoted::new(&prefix) });
        }
        Ok(PrefixPermit { prefixes })
    }

    /// Only an unscoped token will do, since a template is what bounds a tenant.
    pub(super) fn authorize_template(&self, prefix: &str) -> Result<TemplatePermit> {
        self.authorize_server::<Admin>()?;
        let refuse =
            |fault| Error::InvalidRequest(format!("prefix {} {fault}", Quoted::new(prefix)));
        let prefix = Prefix::new(prefix).map_err(refuse)?;
        self.note_name(prefix.as_str());
        Ok(TemplatePermit { prefix })
    }

    pub(super) fn authorize_server<R: Right>(&self) -> Result<ServerPermit<R>> {
        self.check_role(R::ROLE)?;
        if let Some(Access::Scoped(_)) = self.current_access() {
            return Err(Error::ScopedToken);
        }
        Ok(ServerPermit(PhantomData))
    }

    /// Fails unless the caller has the role for some name.
    pub(crate) fn check_role(&self, needed: Role) -> Result<()> {
        match self.access.as_ref().map(|access| access.read().highest_role()) {
            Some(role) if !role.allows(needed) => Err(Error::Forbidden { role, needed }),
            Some(_) | None => Ok(()),
        }
    }

    fn current_access(&self) -> Option<Access> {
        self.access.as_ref().map(|access| access.read().clone())
    }

    fn note_name(&self, name: &str) {
        if let Some(audit) = &self.audit {
            audit.note_filter(name);
        }
    }
}

/// The prefix of the names that start with both, if there are any.
fn narrower_of<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    let (shorter, longer) = if one.len() < other.len() { (one, other) } else { (other, one) };
    longer.starts_with(shorter).then_some(longer)
}

impl<R> Permit<R> {
    /// For a shard's share of a call, which the server that was called has authorized.
    pub(super) fn for_shards(name: Name) -> Self {
        Self { subject: Subject { name, is_caller_scoped: false }, right: PhantomData }
    }

    pub(super) fn name(&self) -> &Name {
        &self.subject.name
    }

    pub(super) fn into_name(self) -> Name {
        self.subject.name
    }

    pub(super) fn subject(&self) -> &Subject {
        &self.subject
    }
}

impl Subject {
    /// `error`, as the caller is to read it. A scoped token may not see the server's memory.
    pub(super) fn explain(&self, error: Error) -> Error {
        let error = if self.is_caller_scoped { error.without_memory_figures() } else { error };
        error.about(&self.name)
    }
}

impl PrefixPermit {
    /// As [`Permit::for_shards`].
    pub(super) fn for_shards(prefixes: Vec<String>) -> Self {
        Self { prefixes }
    }

    pub(super) fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    /// Whether it allows some name that starts with `prefix`.
    pub(super) fn overlaps(&self, prefix: &str) -> bool {
        self.prefixes.iter().any(|allowed| narrower_of(allowed, prefix).is_some())
    }

    /// Whether it allows all of them.
    pub(super) fn includes(&self, prefix: &str) -> bool {
        self.prefixes.iter().any(|allowed| prefix.starts_with(allowed.as_str()))
    }
}

impl TemplatePermit {
    pub(super) fn prefix(&self) -> &Prefix {
        &self.prefix
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::security::Grant;

    fn with_token(role: Role) -> Caller {
        Caller::new(Some(Access::Everywhere(role)), None)
    }

    fn rights(caller: &Caller) -> [bool; 3] {
        [
            caller.authorize::<Read>("name", "a".into()).is_ok(),
            caller.authorize::<Write>("name", "a".into()).is_ok(),
            caller.authorize::<Admin>("name", "a".into()).is_ok(),
        ]
    }

    #[test]
    fn a_role_gets_permits_up_to_its_own_and_a_replica_gets_none() {
        assert_eq!(rights(&Caller::new(None, None)), [true, true, true]);
        assert_eq!(rights(&with_token(Role::Admin)), [true, true, true]);
        assert_eq!(rights(&with_token(Role::Write)), [true, true, false]);
        assert_eq!(rights(&with_token(Role::Read)), [true, false, false]);
        let replica = with_token(Role::Replica);
        assert_eq!(rights(&replica), [false, false, false]);
        assert!(replica.authorize_prefix(String::new()).is_err());
        assert!(replica.authorize_server::<Read>().is_err());
    }

    #[test]
    fn a_list_is_cut_down_to_the_scopes() {
        let grant = |prefix| Grant { role: Role::Read, prefix: Prefix::new(prefix).unwrap() };
        let grants = ["b:x", "a:", "b:", "b:y"].map(grant);
        let caller = Caller::new(Some(Access::Scoped(grants.into())), None);
        let allowed = |prefix: &str| caller.authorize_prefix(prefix.into()).map(|it| it.prefixes);
        assert_eq!(allowed("").unwrap(), ["a:", "b:"]);
        assert_eq!(allowed("b").unwrap(), ["b:"]);
        assert_eq!(allowed("a:1").unwrap(), ["a:1"]);
        assert!(allowed("ab").is_err());
    }

    #[test]
    fn a_refusal_for_the_role_comes_before_one_for_the_name() {
        let refusal = with_token(Role::Read).authorize::<Admin>("name", String::new());
        assert!(matches!(refusal, Err(Error::Forbidden { .. })));
    }
}
