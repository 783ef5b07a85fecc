//! Edits of a policy and of templates. Once one is acknowledged, no replica answers as before it.

use bloomsmith_proto as pb;

use crate::calls::Client;
use crate::checks::OLD_RULES;
use crate::filters::{exact_spec, template};
use crate::history::Reach;
use crate::seed::now;

/// Holds the filter as it is created, and not [`KEYS_PAST_CAP`].
const CAP_BYTES: u64 = 1024;
const KEYS_PAST_CAP: u64 = 200;

/// A capped filter, a prefix with a template, and a prefix without.
pub struct Rules<'a> {
    client: &'a Client,
    filter: String,
    old_prefix: String,
    new_prefix: String,
}

/// Which of the edits were acknowledged.
#[derive(Clone, Copy)]
pub struct Edits {
    is_updated: bool,
    is_old_deleted: bool,
    is_new_set: bool,
}

impl<'a> Rules<'a> {
    pub async fn create(client: &'a Client) -> Option<Self> {
        let cluster = &client.cluster;
        let filter = format!("edited-{}", cluster.history().new_batch(1).start);
        let [old_prefix, new_prefix] = ["old", "new"].map(|age| format!("{filter}/{age}"));
        let capped = pb::FilterPolicy { max_bytes: CAP_BYTES, ..Default::default() };
        let (created, is_set) = tokio::join!(
            client.create_with(cluster.any(), &filter, exact_spec(20), Some(capped)),
            client.set_template(cluster.any(), template(&old_prefix, None)),
        );
        let rules = Self { client, filter, old_prefix, new_prefix };
        if created.is_none() || !is_set {
            return None;
        }
        let is_over_cap = rules.add_past_cap(cluster.any()).await;
        assert_ne!(is_over_cap, Some(false), "{} grew past its cap", rules.filter);
        Some(rules)
    }

    /// Lifts the cap, protects the filter, and moves the template to the other prefix.
    pub async fn edit(&self, node: usize) -> Edits {
        let update = pb::UpdateFilterRequest {
            name: self.filter.clone(),
            max_bytes: Some(0),
            protect: Some(true),
            ..Default::default()
        };
        let (is_updated, is_old_deleted, is_new_set) = tokio::join!(
            self.client.update(node, update),
            self.client.delete_template(node, &self.old_prefix),
            self.client.set_template(node, template(&self.new_prefix, None)),
        );
        Edits { is_updated, is_old_deleted, is_new_set }
    }

    /// All calls go at once, so that none brings `node` up to date for the others.
    pub async fn check(&self, node: usize, edits: Edits) {
        let policy = async {
            if edits.is_updated {
                self.check_policy(node).await;
            }
        };
        let old_template = async {
            if edits.is_old_deleted {
                let name = &self.old_prefix;
                tokio::join!(self.check_template(node, name, false), self.check_no_first_add(node));
            }
        };
        let new_template = async {
            if edits.is_new_set {
                self.check_template(node, &self.new_prefix, true).await;
            }
        };
        tokio::join!(policy, old_template, new_template);
    }

    async fn check_policy(&self, node: usize) {
        let Self { client, filter, .. } = self;
        let (info, is_deleted, is_over_cap) = tokio::join!(
            client.get(node, filter),
            client.delete(node, filter, String::new()),
            self.add_past_cap(node),
        );
        let policy = info.map(|info| info.policy.unwrap_or_default());
        self.judge(node, "a get", policy.map(|it| it.protect && it.max_bytes == 0));
        self.judge(node, "a delete", is_deleted.then_some(false));
        self.judge(node, "an add past the cap", is_over_cap.map(|it| !it));
    }

    /// Whether it is refused for the cap.
    async fn add_past_cap(&self, node: usize) -> Option<bool> {
        let batch = self.client.cluster.history().new_batch(KEYS_PAST_CAP);
        self.client.is_over_cap(node, &self.filter, batch).await
    }

    async fn check_template(&self, node: usize, name: &str, exists: bool) {
        let batch = self.client.cluster.history().new_batch(1);
        let (answers, lists) = tokio::join!(
            self.client.answers_by_template(node, name, batch),
            self.client.lists_template(node, name),
        );
        self.judge(node, "a query", answers.map(|it| it == exists));
        self.judge(node, "a list", lists.map(|it| it == exists));
    }

    async fn check_no_first_add(&self, node: usize) {
        let batch = [self.client.cluster.history().new_batch(1)];
        let is_added = self.client.add(node, &self.old_prefix, &batch, Reach::Majority).await;
        self.judge(node, "an add", is_added.then_some(false));
    }

    /// `is_by_new_rules` is None if the reply shows neither.
    fn judge(&self, node: usize, call: &str, is_by_new_rules: Option<bool>) {
        let mut history = self.client.cluster.history();
        match is_by_new_rules {
            Some(true) => history.count("answers after edits"),
            Some(false) => history.violations.push(format!(
                "{OLD_RULES}: {call} for {} on n{node} at {:?}",
                self.filter,
                now()
            )),
            None => {}
        }
    }
}
