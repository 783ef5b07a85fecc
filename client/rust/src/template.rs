//! What the names under a prefix become on their first add.

use bloomsmith_proto as wire;

use crate::policy::wire_limit;
use crate::{Error, Policy, Result, Spec};

/// What the names that start with a prefix become on their first add. Until then, a query of such a
/// name answers that every key is absent. Of several templates, the longest prefix counts.
///
/// ```
/// use bloomsmith_client::{Policy, Spec, Template};
///
/// let policy = Policy::default().max_bytes(16 << 20);
/// let tenants = Template::new("tenant:", Spec::capacity(10_000)).policy(policy).max_filters(5000);
/// assert_eq!(tenants.max_filters, Some(5000));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Template {
    /// Empty covers every name.
    pub prefix: String,
    /// Of the filters that it creates.
    pub spec: Spec,
    /// Of the filters that it creates.
    pub policy: Policy,
    /// The most filters that it may cover, however they were made.
    pub max_filters: Option<u64>,
    /// The most memory that they may take and reserve together.
    pub max_total_bytes: Option<u64>,
}

/// A template and what it covers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TemplateInfo {
    /// The template, with its defaults filled in.
    pub template: Template,
    /// The filters that it covers. `None` for a token that may not read them all.
    pub filter_count: Option<u64>,
    /// The memory that they take and reserve.
    pub total_bytes: Option<u64>,
}

impl Template {
    /// A template with no policy and no bounds.
    pub fn new(prefix: impl Into<String>, spec: Spec) -> Self {
        let prefix = prefix.into();
        Self { prefix, spec, policy: Policy::default(), max_filters: None, max_total_bytes: None }
    }

    /// Sets the policy of the filters that it creates.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Bounds the number of its filters.
    pub fn max_filters(self, count: u64) -> Self {
        Self { max_filters: Some(count), ..self }
    }

    /// Bounds the memory of its filters together.
    pub fn max_total_bytes(self, bytes: u64) -> Self {
        Self { max_total_bytes: Some(bytes), ..self }
    }

    pub(crate) fn into_wire(self) -> Result<wire::Template> {
        if self.max_filters == Some(0) {
            return Err(Error::new(
                crate::ErrorKind::InvalidSpec,
                "max_filters must be at least 1",
            ));
        }
        Ok(wire::Template {
            prefix: self.prefix,
            spec: Some(self.spec.into()),
            policy: Some(self.policy.into()),
            max_filters: wire_limit(self.max_filters),
            max_total_bytes: wire_limit(self.max_total_bytes),
        })
    }
}

impl TemplateInfo {
    pub(crate) fn from_wire(info: wire::TemplateInfo) -> Result<Self> {
        let given = info.template.ok_or_else(|| Error::bad_reply("has no template"))?;
        let template = Template {
            prefix: given.prefix,
            spec: given.spec.ok_or_else(|| Error::bad_reply("has no spec"))?.into(),
            policy: given.policy.unwrap_or_default().into(),
            max_filters: (given.max_filters != 0).then_some(given.max_filters),
            max_total_bytes: (given.max_total_bytes != 0).then_some(given.max_total_bytes),
        };
        Ok(Self { template, filter_count: info.filter_count, total_bytes: info.total_bytes })
    }
}
