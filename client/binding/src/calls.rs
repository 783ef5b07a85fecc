//! The calls that carry neither keys nor files.
//!
//! A request is an object whose `call` is a variant's name in snake case, with that variant's
//! fields. An `Option` may be left out or be null. A reply has the forms of
//! [`bloomsmith_client::json`], except that a seed is decimal text, both ways: a JSON number would
//! lose its low bits in JavaScript.

use std::path::PathBuf;

use bloomsmith_client::{
    Client, Filter, FilterInfo, Funnel, KeyType, MergeFrom, Scheme, Spec, Template, TemplateInfo,
    WhenFull, json,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::options::{self, Fields, choose_if_given, parse_fields, parse_json, positive_seconds};
use crate::policy::{UpdateFields, parse_policy};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case", deny_unknown_fields)]
enum ClientCall {
    /// Gives a list of filters.
    List {
        prefix: Option<String>,
    },
    /// Gives the template.
    SetTemplate(TemplateFields),
    /// Gives a list of templates.
    ListTemplates {
        prefix: Option<String>,
    },
    /// Gives null.
    DeleteTemplate {
        prefix: String,
    },
    Status,
    /// Gives null.
    NoteBackup,
    /// Gives the addresses of the members that remain.
    RemoveReplicas {
        addresses: Vec<String>,
    },
    /// Gives the consequences, as text.
    Recover {
        accept_loss: bool,
    },
}

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case", deny_unknown_fields)]
enum FilterCall {
    /// Gives `info` and `is_new`.
    Create {
        spec: Fields,
        policy: Option<Fields>,
    },
    /// Gives the filter, as do `Update` and `Clear`.
    Info {
        with_digest: Option<bool>,
    },
    Update(UpdateFields),
    Clear,
    /// Gives null, as does `Rename`.
    Delete,
    Rename {
        new_name: String,
        replace: Option<bool>,
    },
    /// Gives the report.
    Merge(MergeFields),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SpecFields {
    capacity: Option<u64>,
    fp_rate: Option<f64>,
    bits: Option<u64>,
    hashes: Option<u32>,
    when_full: Option<String>,
    window_seconds: Option<f64>,
    key_type: Option<String>,
    seed: Option<String>,
    scheme: Option<String>,
    funnel: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TemplateFields {
    prefix: String,
    spec: Fields,
    policy: Option<Fields>,
    max_filters: Option<u64>,
    max_total_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MergeFields {
    source: String,
    dry_run: Option<bool>,
    force: Option<bool>,
    stack: Option<bool>,
    peer: Option<String>,
    peer_tls: Option<bool>,
    peer_tls_ca: Option<PathBuf>,
    peer_tls_ca_pem: Option<String>,
    peer_tls_server_name: Option<String>,
    peer_token: Option<String>,
    peer_token_file: Option<PathBuf>,
}

/// Makes a call that concerns no single filter.
pub async fn call(client: &Client, request: &str) -> Result<String> {
    let reply = match parse_json(request)? {
        ClientCall::List { prefix } => {
            client.list(prefix.unwrap_or_default()).await?.iter().map(describe).collect()
        }
        ClientCall::SetTemplate(fields) => {
            describe_template(&client.set_template(fields.into_template()?).await?)
        }
        ClientCall::ListTemplates { prefix } => {
            let templates = client.list_templates(prefix.unwrap_or_default()).await?;
            templates.iter().map(describe_template).collect()
        }
        ClientCall::DeleteTemplate { prefix } => client.delete_template(prefix).await?.into(),
        ClientCall::Status => json::status(&client.status().await?),
        ClientCall::NoteBackup => client.note_backup().await?.into(),
        ClientCall::RemoveReplicas { addresses } => client.remove_replicas(addresses).await?.into(),
        ClientCall::Recover { accept_loss } => {
            client.recover(accept_loss).await?.consequences.into()
        }
    };
    Ok(reply.to_string())
}

/// Makes a call on one filter.
pub async fn call_filter(filter: &Filter, request: &str) -> Result<String> {
    let reply = match parse_json(request)? {
        FilterCall::Create { spec, policy } => {
            let created =
                filter.create_with_policy(parse_spec(spec)?, parse_policy(policy)?).await?;
            json!({ "info": describe(&created.info), "is_new": created.is_new })
        }
        FilterCall::Info { with_digest: Some(true) } => describe(&filter.info_with_digest().await?),
        FilterCall::Info { .. } => describe(&filter.info().await?),
        FilterCall::Update(fields) => describe(&filter.update(fields.into_update()?).await?),
        FilterCall::Clear => describe(&filter.clear().await?),
        FilterCall::Delete => filter.delete().await?.into(),
        FilterCall::Rename { new_name, replace: Some(true) } => {
            filter.rename_replacing(new_name).await.map(|_| Value::Null)?
        }
        FilterCall::Rename { new_name, .. } => {
            filter.rename(new_name).await.map(|_| Value::Null)?
        }
        FilterCall::Merge(fields) => {
            json::merge_report(&filter.merge(fields.into_source()?).await?)
        }
    };
    Ok(reply.to_string())
}

pub(crate) fn describe(info: &FilterInfo) -> Value {
    with_seed_as_text(json::filter(info), &info.spec)
}

fn describe_template(info: &TemplateInfo) -> Value {
    with_seed_as_text(json::template(info), &info.template.spec)
}

fn with_seed_as_text(mut described: Value, spec: &Spec) -> Value {
    described["spec"]["seed"] = spec.seed.to_string().into();
    described
}

fn parse_spec(fields: Fields) -> Result<Spec> {
    parse_fields::<SpecFields>(fields)?.into_spec()
}

impl SpecFields {
    /// The server judges which fields go together.
    fn into_spec(self) -> Result<Spec> {
        let mut spec = Spec::capacity(self.capacity.unwrap_or(0));
        spec.fp_rate = self.fp_rate;
        spec.bits = self.bits;
        spec.hashes = self.hashes;
        spec.when_full = choose_if_given("when_full", WhenFull::ALL, self.when_full)?;
        spec.window = self.window_seconds.map(|it| positive_seconds("window", it)).transpose()?;
        spec.key_type = choose_if_given("key_type", KeyType::ALL, self.key_type)?;
        spec.scheme = choose_if_given("scheme", Scheme::ALL, self.scheme)?;
        spec.funnel = choose_if_given("funnel", Funnel::ALL, self.funnel)?;
        if let Some(seed) = self.seed {
            spec.seed = seed.parse().map_err(|_| Error::invalid("seed must be 0 to 2^64 - 1"))?;
        }
        Ok(spec)
    }
}

impl TemplateFields {
    fn into_template(self) -> Result<Template> {
        let mut template = Template::new(self.prefix, parse_spec(self.spec)?);
        template.policy = parse_policy(self.policy)?;
        template.max_filters = self.max_filters;
        template.max_total_bytes = self.max_total_bytes;
        Ok(template)
    }
}

impl MergeFields {
    pub(crate) fn into_source(self) -> Result<MergeFrom> {
        let mut from = MergeFrom::new(self.source);
        if self.dry_run == Some(true) {
            from = from.dry_run();
        }
        if self.force == Some(true) {
            from = from.force();
        }
        if self.stack == Some(true) {
            from = from.stack();
        }
        if let Some(peer) = self.peer {
            from = from.peer(peer);
        }
        let ca = options::authorities(self.peer_tls_ca, self.peer_tls_ca_pem)?;
        let is_on = self.peer_tls == Some(true);
        if let Some(tls) = options::tls(is_on, ca, self.peer_tls_server_name)? {
            from = from.peer_tls(tls);
        }
        if let Some(token) = options::token(self.peer_token_file, self.peer_token)? {
            from = from.peer_token(token);
        }
        Ok(from)
    }
}
