//! `restore`: check all that can be checked, then bring the filters back, many at once.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use bloomsmith_client::{
    Client, ErrorKind, Filter, FilterInfo, ImportOptions, Policy, Template, Update, json,
};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::io::AsyncRead;
use tokio::time::sleep;

use super::concurrency::for_each_filter;
use super::dated;
use super::index::{Index, SavedFilter};
use super::location::Location;
use crate::args::Restore;
use crate::commands::signals::interruption;
use crate::describe;
use crate::failure::kind_of;
use crate::output::{report, warn};
use crate::progress::{Progress, with_spinner};

/// Filters that differ in one of these never merge. Whether their sizes agree, the server decides.
const FIELDS_THAT_MUST_AGREE: [&str; 4] = ["scheme", "key_type", "seed", "window_seconds"];

/// Enough for a busy server or a change of writer.
const MAX_RETRIES: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(PartialEq)]
enum RestoreAction {
    Create,
    CreateIfFree,
    Merge,
    ForceMerge,
    Replace,
}

/// One filter to restore.
struct Step<'a> {
    name: &'a str,
    saved: &'a SavedFilter,
    policy: Policy,
    action: RestoreAction,
}

struct Plan<'a> {
    steps: Vec<Step<'a>>,
    /// All that were asked for, including those that `--skip-existing` leaves out.
    names: BTreeSet<&'a str>,
    templates: Vec<Template>,
}

/// A restore under way.
struct Run<'a> {
    client: &'a Client,
    backup: &'a Location,
    progress: Progress,
    restored: RefCell<BTreeSet<&'a str>>,
    /// Once it is set, no step begins. Those that have begun go on, since an import that was
    /// abandoned could still commit, and leave its staging filter behind.
    failure: OnceCell<Error>,
}

pub async fn restore(client: &Client, args: Restore, timeout: Duration) -> Result<()> {
    let place = Location::parse(&args.location, timeout)?;
    let chosen = dated::choose_to_restore(&place).await?;
    let source = chosen.as_ref().map(|chosen| format!(" from {chosen}")).unwrap_or_default();
    let backup = chosen.unwrap_or(place);
    let index = Index::read(&backup).await?;
    let plan = with_spinner(plan(client, &backup, &index, &args)).await;
    let Plan { steps, names, templates } =
        plan.with_context(|| format!("nothing was restored{source}"))?;

    let (restored, failure) = run(client, &backup, &steps).await?;
    if let Some(failure) = failure {
        bail!("restored {} of {}{source}, and {failure:#}", restored.len(), steps.len());
    }

    // Last, or a first add could make an empty filter under a name that is still to be restored.
    let templates = set_templates(client, templates).await;
    let templates = templates
        .with_context(|| format!("restored {}{source}", describe::filters(restored.len())))?;

    let skipped: Vec<_> = names.difference(&restored).collect();
    let count = describe::filters_and_templates(restored.len(), templates.len());
    let mut text = format!("restored {count}{source}");
    if !skipped.is_empty() {
        text += &format!(", and skipped {} that existed", skipped.len());
    }
    let fields = json!({
        "location": backup.to_string(),
        "restored": restored,
        "skipped": skipped,
        "templates": templates,
    });
    let reported = report(args.json, fields, text);
    if args.names.is_empty() && !index.damaged.is_empty() {
        for name in index.damaged.keys() {
            warn(damaged_message(name));
        }
        bail!("the backup lacks {}", describe::filters(index.damaged.len()));
    }
    reported
}

fn damaged_message(name: &str) -> String {
    format!("{name} was damaged when this backup was made; restore it from an older one")
}

async fn plan<'a>(
    client: &Client,
    backup: &Location,
    index: &'a Index,
    args: &Restore,
) -> Result<Plan<'a>> {
    let find = |name: &String| {
        ensure!(!index.damaged.contains_key(name), damaged_message(name));
        index
            .filters
            .get_key_value(name)
            .with_context(|| format!("the backup has no filter named {name}"))
    };
    let chosen: BTreeMap<_, _> = match &args.names[..] {
        [] => index.filters.iter().collect(),
        names => names.iter().map(find).collect::<Result<_>>()?,
    };
    let names = chosen.keys().map(|name| name.as_str()).collect();
    let existing = client.list("").await?;
    let existing: HashMap<_, _> = existing.iter().map(|info| (&info.name, info)).collect();
    let mut steps = Vec::new();
    for (name, saved) in chosen {
        let policy = saved.policy.to_policy();
        let policy = policy.with_context(|| format!("cannot read the policy of {name}"))?;
        let action = match existing.get(name) {
            None if args.skip_existing => RestoreAction::CreateIfFree,
            None => RestoreAction::Create,
            Some(_) if args.skip_existing => continue,
            Some(target) if args.replace => {
                ensure!(
                    !target.policy.protect,
                    "{name} is protected; run `update {name} --unprotect` first, or use --merge"
                );
                RestoreAction::Replace
            }
            Some(target) if args.merge => {
                check_merge(saved, target)?;
                if args.force { RestoreAction::ForceMerge } else { RestoreAction::Merge }
            }
            Some(_) => bail!(
                "a filter named {name} already exists; use --replace, --merge or --skip-existing"
            ),
        };
        steps.push(Step { name, saved, policy, action });
    }
    check_shard_count(client, &steps).await?;
    let templates = match args.names[..] {
        [] => templates_to_set(client, index, args.replace).await?,
        _ => Vec::new(),
    };
    let verify = |step: &Step<'a>| step.saved.verify(backup, step.name);
    for_each_filter(&steps, |step| step.saved.file_bytes, verify).try_collect::<()>().await?;
    Ok(Plan { steps, names, templates })
}

/// A filter comes back in the parts that it was saved in, each on a shard of its own.
async fn check_shard_count(client: &Client, steps: &[Step<'_>]) -> Result<()> {
    let sharded = steps.iter().filter(|step| step.saved.part_count > 1);
    let Some(Step { name, saved, .. }) = sharded.max_by_key(|step| step.saved.part_count) else {
        return Ok(());
    };
    let shard_count = match client.status().await {
        // A scoped token may not ask. The import will tell.
        Err(error) if error.kind() == ErrorKind::Forbidden => return Ok(()),
        status => status?.shard_count.max(1),
    };
    let part_count = saved.part_count;
    ensure!(
        part_count <= shard_count,
        "{name} has {part_count} parts, and needs as many shards; the server has {shard_count}"
    );
    Ok(())
}

/// Those that the server lacks, and with `replace` also those that it has in another form.
async fn templates_to_set(client: &Client, index: &Index, replace: bool) -> Result<Vec<Template>> {
    if index.templates.is_empty() {
        return Ok(Vec::new());
    }
    let listed = client.list_templates("").await?;
    let existing: HashMap<_, _> =
        listed.iter().map(|info| (&info.template.prefix, &info.template)).collect();
    let mut templates = Vec::new();
    for (prefix, saved) in &index.templates {
        let saved = saved.to_template(prefix);
        let saved = saved.with_context(|| format!("cannot read the template {prefix:?}"))?;
        match existing.get(prefix) {
            Some(&template) if *template == saved => {}
            Some(_) if !replace => {
                warn(format!(
                    "the template {prefix:?} differs from its backup, and stays as it is"
                ));
            }
            _ => templates.push(saved),
        }
    }
    Ok(templates)
}

/// Returns the prefixes of those that it set.
async fn set_templates(client: &Client, templates: Vec<Template>) -> Result<Vec<String>> {
    let mut prefixes = Vec::new();
    for template in templates {
        let prefix = template.prefix.clone();
        match client.set_template(template).await {
            Ok(_) => prefixes.push(prefix),
            // A scoped token's backup holds the templates that cover its names.
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                warn(format!("the template {prefix:?} is not restored: {error}"));
            }
            Err(error) => bail!("stopped at the template {prefix:?}: {error}"),
        }
    }
    Ok(prefixes)
}

fn check_merge(
    saved: &SavedFilter,
    FilterInfo { name, spec, damage, part_count, .. }: &FilterInfo,
) -> Result<()> {
    ensure!(damage.is_none(), "{name} is damaged, and takes no merge; use --replace");
    ensure!(
        *part_count == saved.part_count,
        "cannot merge: {name} has part_count {part_count}, and its backup {}; use --replace",
        saved.part_count
    );
    let spec = json::spec(spec);
    for field in FIELDS_THAT_MUST_AGREE {
        let here = &spec[field];
        let there = &saved.spec[field];
        ensure!(here == there, "cannot merge: {name} has {field} {here}, and its backup {there}");
    }
    Ok(())
}

/// Returns the names that it restored, and why it stopped early if it did.
async fn run<'a>(
    client: &'a Client,
    backup: &'a Location,
    steps: &[Step<'a>],
) -> Result<(BTreeSet<&'a str>, Option<Error>)> {
    let interruption = interruption()?;
    let bytes = steps.iter().fold(0, |sum, step| step.saved.file_bytes.saturating_add(sum));
    let progress = Progress::bytes(Some(bytes));
    let run =
        Run { client, backup, progress, restored: RefCell::default(), failure: OnceCell::new() };
    {
        let mut work = pin!(run.take_all(steps));
        tokio::select! {
            biased;
            () = interruption => {
                run.failure.get_or_init(|| anyhow!("was interrupted"));
                work.await;
            }
            () = &mut work => {}
        }
    }
    Ok((run.restored.into_inner(), run.failure.into_inner()))
}

impl<'a> Run<'a> {
    async fn take_all(&self, steps: &[Step<'a>]) {
        let take = |step| async move { (step, self.take(step).await) };
        let mut outcomes = pin!(for_each_filter(steps, |step| step.saved.file_bytes, take));
        let mut postponed = Vec::new();
        while let Some((step, outcome)) = outcomes.next().await {
            // The room may be taken by the staging filters of the others.
            if step.action == RestoreAction::Replace && outcome.as_ref().is_err_and(is_lack_of_room)
            {
                postponed.push(step);
            } else {
                self.note_failure(step, outcome);
            }
        }
        for step in postponed {
            self.note_failure(step, self.take(step).await);
        }
    }

    fn note_failure(&self, step: &Step<'_>, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_init(|| error.context(format!("stopped at {}", step.name)));
        }
    }

    async fn take(&self, step: &Step<'a>) -> Result<()> {
        if self.failure.get().is_some() {
            return Ok(());
        }
        let info = match self.send_with_retries(step).await {
            // An import of an earlier run, which was killed, can end after this one has begun.
            Err(error) if step.action == RestoreAction::CreateIfFree && is_name_taken(&error) => {
                return Ok(());
            }
            sent => sent?,
        };
        if info.over_capacity {
            warn(describe::over_capacity(
                step.name,
                info.estimated_fp_rate,
                describe::base_count(&info),
            ));
        }
        if info.policy != step.policy {
            let name = step.name;
            let kept = describe::policy(&info.policy);
            let saved = describe::policy(&step.policy);
            warn(format!("{name} keeps its policy ({kept}), and not its backup's ({saved})"));
        }
        self.restored.borrow_mut().insert(step.name);
        Ok(())
    }

    /// The SDK cannot repeat an import, since it reads the file only once.
    async fn send_with_retries(&self, step: &Step<'_>) -> Result<FilterInfo> {
        for _ in 0..MAX_RETRIES {
            match self.send(step).await {
                Err(error) if is_passing_refusal(&error) => sleep(RETRY_PAUSE).await,
                sent => return sent,
            }
        }
        self.send(step).await
    }

    async fn send(&self, Step { name, saved, policy, action }: &Step<'_>) -> Result<FilterInfo> {
        let file = self.progress.bar.wrap_async_read(saved.open(self.backup).await?);
        let options = match action {
            RestoreAction::Create | RestoreAction::CreateIfFree => {
                ImportOptions::native().policy(*policy)
            }
            RestoreAction::Merge => ImportOptions::native().merge(),
            RestoreAction::ForceMerge => ImportOptions::native().merge().force(),
            RestoreAction::Replace => return replace(self.client, name, file, *policy).await,
        };
        Ok(self.client.import(name, file, options).await?)
    }
}

fn is_lack_of_room(error: &Error) -> bool {
    matches!(
        kind_of(error),
        Some(ErrorKind::MemoryExhausted | ErrorKind::TooManyFilters | ErrorKind::OverCap)
    )
}

fn is_passing_refusal(error: &Error) -> bool {
    let error = error.downcast_ref::<bloomsmith_client::Error>();
    error.is_some_and(|error| error.is_retryable() && !error.is_uncertain())
}

fn is_name_taken(error: &Error) -> bool {
    kind_of(error) == Some(ErrorKind::FilterExists)
}

async fn replace(
    client: &Client,
    name: &str,
    file: impl AsyncRead,
    policy: Policy,
) -> Result<FilterInfo> {
    let staging = client.filter(format!("restoring:{:016x}", fastrand::u64(..)));
    let swap = async {
        let info =
            client.import(staging.name(), file, ImportOptions::native().policy(policy)).await?;
        staging.rename_replacing(name).await.map(|_| info)
    };
    let swapped = swap.await;
    if swapped.as_ref().is_err_and(|error| error.kind() == ErrorKind::Forbidden) {
        bail!("--replace needs an admin token that is not scoped to prefixes");
    }
    if swapped.is_err()
        && let Err(error) = discard(&staging, policy).await
        && error.kind() != ErrorKind::FilterNotFound
    {
        warn(format!("the staging filter {} may be left: {error}", staging.name()));
    }
    Ok(swapped?)
}

async fn discard(staging: &Filter, policy: Policy) -> bloomsmith_client::Result<()> {
    if policy.protect {
        staging.update(Update::default().protect(false)).await?;
    }
    staging.delete().await
}
