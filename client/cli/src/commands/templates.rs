//! `template set`, `template list` and `template delete`.

use anyhow::Result;
use bloomsmith_client::{Client, Template, TemplateInfo, json};
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde_json::json;

use crate::args::{DeleteTemplate, ListTemplates, SetTemplate, TemplateCommand};
use crate::describe::{self, Align, or_dash};
use crate::output::report;
use crate::progress::with_spinner;

pub async fn run(client: &Client, command: TemplateCommand) -> Result<()> {
    match command {
        TemplateCommand::Set(args) => set(client, args).await,
        TemplateCommand::List(args) => list(client, args).await,
        TemplateCommand::Delete(args) => delete(client, args).await,
    }
}

async fn set(client: &Client, args: SetTemplate) -> Result<()> {
    let info = with_spinner(client.set_template(args.to_template())).await?;
    let covered = describe::filters(info.filter_count.unwrap_or(0) as usize);
    let text = format!("set the template {}, which covers {covered}", shown(&info.template.prefix));
    report(args.json, json::template(&info), text)
}

async fn list(client: &Client, ListTemplates { prefix, json }: ListTemplates) -> Result<()> {
    let templates = with_spinner(client.list_templates(prefix.unwrap_or_default())).await?;
    report(json, templates.iter().map(json::template).collect(), table(&templates))
}

async fn delete(client: &Client, DeleteTemplate { prefix, json }: DeleteTemplate) -> Result<()> {
    client.delete_template(&prefix).await?;
    report(json, json!({ "prefix": prefix }), format!("deleted the template {}", shown(&prefix)))
}

fn shown(prefix: &str) -> &str {
    if prefix.is_empty() { "(every name)" } else { prefix }
}

fn table(templates: &[TemplateInfo]) -> String {
    use Align::{Left, Right};
    let header = [
        ("PREFIX", Left),
        ("FILTERS", Right),
        ("MEMORY", Right),
        ("CAPACITY", Right),
        ("WINDOW", Left),
        ("POLICY", Left),
    ];
    let row = |TemplateInfo { template, filter_count, total_bytes, .. }: &TemplateInfo| {
        [
            shown(&template.prefix).to_owned(),
            share(filter_count.map(HumanCount), template.max_filters.map(HumanCount)),
            share(total_bytes.map(ByteSize), template.max_total_bytes.map(ByteSize)),
            or_dash(template.spec.capacity.map(HumanCount)),
            or_dash(template.spec.window.map(humantime::format_duration)),
            describe::policy(&template.policy),
        ]
    };
    describe::columns(header, templates.iter().map(row))
}

fn share<T: ToString>(used: Option<T>, bound: Option<T>) -> String {
    let used = or_dash(used);
    match bound {
        Some(bound) => format!("{used} of {}", bound.to_string()),
        None => used,
    }
}

/// The template that would make a filter called `name`.
pub fn covering<'a>(listed: &'a [TemplateInfo], name: &str) -> Option<&'a Template> {
    let templates = listed.iter().map(|info| &info.template);
    let covering = templates.filter(|template| name.starts_with(&template.prefix));
    covering.max_by_key(|template| template.prefix.len())
}
