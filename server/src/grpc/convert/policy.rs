//! Policies and templates.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::time::Duration;

use bloomsmith_filter::WhenFull;
use bloomsmith_proto::{self as pb, convert};

use crate::catalog::{Bounds, Policy, PolicyEdit, Template, millis};
use crate::error::{Error, Result};
use crate::service::TemplateInfo;

const TTL_RANGE: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(36_525 * 24 * 3600);

pub(in crate::grpc) fn policy(given: Option<pb::FilterPolicy>) -> Result<Policy> {
    let pb::FilterPolicy { ttl, idle_ttl, max_bytes, protect } = given.unwrap_or_default();
    let checked = |field, time: Option<_>| time.map(|time| ttl_millis(field, time)).transpose();
    Ok(Policy {
        ttl_millis: checked("ttl", ttl)?.and_then(NonZeroU64::new),
        idle_ttl_millis: checked("idle_ttl", idle_ttl)?.and_then(NonZeroU64::new),
        max_bytes: NonZeroU64::new(max_bytes),
        is_protected: protect,
    })
}

pub(in crate::grpc) fn policy_edit(request: &pb::UpdateFilterRequest) -> Result<PolicyEdit> {
    let checked = |field, time| match time {
        Some(zero) if zero == prost_types::Duration::default() => Ok(Some(0)),
        time => time.map(|time| ttl_millis(field, time)).transpose(),
    };
    let when_full = convert::known("when_full", request.when_full).map_err(Error::InvalidSpec)?;
    Ok(PolicyEdit {
        ttl_millis: checked("ttl", request.ttl)?,
        idle_ttl_millis: checked("idle_ttl", request.idle_ttl)?,
        max_bytes: request.max_bytes,
        is_protected: request.protect,
        when_full: match when_full {
            pb::WhenFull::Unspecified => None,
            pb::WhenFull::Grow => Some(WhenFull::Grow),
            pb::WhenFull::Degrade => Some(WhenFull::Degrade),
        },
    })
}

/// Rounded up, so that nothing expires early.
fn ttl_millis(field: &str, given: prost_types::Duration) -> Result<u64> {
    let valid = Duration::try_from(given).ok().filter(|time| TTL_RANGE.contains(time));
    let refuse = || {
        let seconds = given.seconds as f64 + f64::from(given.nanos) / 1e9;
        Error::InvalidSpec(format!("{field} is {seconds}s, but must be from 1 second to 100 years"))
    };
    Ok(millis(valid.ok_or_else(refuse)? + Duration::from_nanos(999_999)))
}

pub(in crate::grpc) fn template(given: &pb::Template) -> Result<Template> {
    Ok(Template {
        spec: convert::spec(given.spec.unwrap_or_default()).map_err(Error::InvalidSpec)?,
        policy: policy(given.policy)?,
        bounds: Bounds {
            max_filters: NonZeroU64::new(given.max_filters),
            max_total_bytes: NonZeroU64::new(given.max_total_bytes),
        },
    })
}

pub(super) fn filter_policy(policy: Policy) -> pb::FilterPolicy {
    let duration = |millis: NonZeroU64| Duration::from_millis(millis.get()).try_into().ok();
    pb::FilterPolicy {
        ttl: policy.ttl_millis.and_then(duration),
        idle_ttl: policy.idle_ttl_millis.and_then(duration),
        max_bytes: policy.max_bytes.map_or(0, u64::from),
        protect: policy.is_protected,
    }
}

pub(in crate::grpc) fn template_info(info: TemplateInfo) -> pb::TemplateInfo {
    let Template { spec, policy, bounds } = info.template;
    pb::TemplateInfo {
        template: Some(pb::Template {
            prefix: info.prefix.as_str().into(),
            spec: Some(convert::filter_spec(&spec)),
            policy: Some(filter_policy(policy)),
            max_filters: bounds.max_filters.map_or(0, u64::from),
            max_total_bytes: bounds.max_total_bytes.map_or(0, u64::from),
        }),
        filter_count: info.usage.map(|usage| usage.filters),
        total_bytes: info.usage.map(|usage| usage.bytes),
    }
}
