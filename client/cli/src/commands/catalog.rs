//! `create`, `update`, `info`, `list`, `clear`, `delete` and `rename`.

use anyhow::Result;
use bloomsmith_client::{Client, Created, Policy, json};
use serde_json::json;

use crate::args::{Create, List, Named, Rename, Update};
use crate::describe;
use crate::output::{report, warn};
use crate::progress::with_spinner;

pub async fn create(client: &Client, Create { target, spec, policy, .. }: Create) -> Result<()> {
    let filter = client.filter(&target.name);
    let spec = spec.to_spec();
    let policy = policy.to_policy();
    let Created { info, is_new, .. } =
        with_spinner(filter.create_with_policy(spec, policy)).await?;
    let asked_another_policy = policy != Policy::default() && policy != info.policy;
    let asked_another_mode = spec.when_full.is_some() && spec.when_full != info.spec.when_full;
    if asked_another_policy || asked_another_mode {
        let kept = describe::rules(&info);
        warn(format!("{} keeps its policy ({kept}); change it with `update`", info.name));
    }
    let mut json = json::filter(&info);
    json["created"] = is_new.into();
    let text = if is_new {
        let memory = describe::memory(info.size_bytes, info.reserved_bytes);
        match info.part_count {
            1 => format!("created {}: {memory}", info.name),
            count => format!("created {}: {memory}, in {count} parts", info.name),
        }
    } else {
        format!("{} already exists with this spec", info.name)
    };
    report(target.json, json, text)
}

pub async fn update(client: &Client, args: Update) -> Result<()> {
    let Update { name, json, .. } = &args;
    let info = with_spinner(client.filter(name).update(args.to_update())).await?;
    report(*json, json::filter(&info), format!("updated {name}: {}", describe::rules(&info)))
}

pub async fn info(client: &Client, Named { name, json }: Named) -> Result<()> {
    let info = with_spinner(client.filter(name).info_with_digest()).await?;
    report(json, json::filter(&info), describe::details(&info))
}

pub async fn list(client: &Client, List { prefix, json }: List) -> Result<()> {
    let prefix = prefix.unwrap_or_default();
    let filters = with_spinner(client.list(&prefix)).await?;
    if filters.is_empty()
        && let Some(mistake) = describe::prefix_is_no_pattern(&prefix)
    {
        warn(mistake);
    }
    for info in &filters {
        if let Some(damage) = &info.damage {
            warn(describe::damaged(&info.name, damage));
        }
    }
    report(json, filters.iter().map(json::filter).collect(), describe::table(&filters))
}

pub async fn clear(client: &Client, Named { name, json }: Named) -> Result<()> {
    let info = with_spinner(client.filter(&name).clear()).await?;
    report(json, json::filter(&info), format!("cleared {name}"))
}

pub async fn delete(client: &Client, Named { name, json }: Named) -> Result<()> {
    client.filter(&name).delete().await?;
    report(json, json!({ "name": name }), format!("deleted {name}"))
}

pub async fn rename(client: &Client, Rename { target, new, replace }: Rename) -> Result<()> {
    let Named { name, json } = target;
    let filter = client.filter(&name);
    if replace {
        filter.rename_replacing(&new).await?;
    } else {
        filter.rename(&new).await?;
    }
    report(json, json!({ "name": new, "old_name": name }), format!("renamed {name} to {new}"))
}
