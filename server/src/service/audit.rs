//! The log line of an administrative call: who made it, on which filters, and how it ended.

use std::net::SocketAddr;

use parking_lot::Mutex;

use crate::security::Access;

/// Bounds what one call can write to the log.
const MAX_REPLICAS_CHARACTERS: usize = 2000;

pub(crate) struct AuditEntry {
    call: &'static str,
    address: SocketAddr,
    facts: Mutex<Facts>,
}

#[derive(Default)]
struct Facts {
    /// None until the caller is known.
    role: Option<String>,
    /// Or the prefix of a template.
    filters: Vec<String>,
    /// The switches of the request that are on.
    options: Vec<&'static str>,
    /// The addresses that the call names.
    replicas: Option<String>,
}

impl AuditEntry {
    pub(crate) fn new(call: &'static str, address: SocketAddr) -> Self {
        Self { call, address, facts: Mutex::default() }
    }

    /// `access` is None on a server that has no tokens for clients.
    pub(crate) fn note_caller(&self, access: Option<&Access>) {
        self.facts.lock().role = Some(access.map_or("anyone".into(), Access::to_string));
    }

    pub(super) fn note_filter(&self, name: &str) {
        self.facts.lock().filters.push(name.into());
    }

    /// Takes the name of each switch, and whether it is on.
    pub(crate) fn note_options(&self, options: &[(&'static str, bool)]) {
        let given = options.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| *name);
        self.facts.lock().options.extend(given);
    }

    pub(crate) fn note_replicas(&self, addresses: &[String]) {
        let shown = addresses.join(" ").chars().take(MAX_REPLICAS_CHARACTERS).collect();
        self.facts.lock().replicas = Some(shown);
    }

    /// A caller with no valid token gets no line, so that strangers cannot fill the log.
    pub(crate) fn log(&self, outcome: &str) {
        let facts = self.facts.lock();
        let Some(role) = &facts.role else { return };
        // No name has a space.
        let filters = facts.filters.join(" ");
        let options = facts.options.join(" ");
        let replicas = facts.replicas.as_deref();
        let Self { call, address, .. } = self;
        tracing::info!(call, filters, options, replicas, role, %address, outcome, "administrative call");
    }
}
