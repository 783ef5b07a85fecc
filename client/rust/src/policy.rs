//! The rules that a filter lives by.

use std::time::Duration;

use bloomsmith_proto as wire;

use crate::WhenFull;
use crate::spec::wire_duration;
use crate::wire_enum::to_wire;

/// The rules that a filter lives by. The default has none.
///
/// A time counts only while the service runs, so a filter never expires early.
///
/// ```
/// use std::time::Duration;
/// use bloomsmith_client::Policy;
///
/// let policy = Policy::default().idle_ttl(Duration::from_secs(3600)).max_bytes(64 << 20);
/// assert_eq!((policy.ttl, policy.max_bytes), (None, Some(64 << 20)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Policy {
    /// The filter is deleted this long after it was created, or after this was last set.
    pub ttl: Option<Duration>,
    /// The filter is deleted this long after its latest add, merge or clear.
    pub idle_ttl: Option<Duration>,
    /// Growth past this much memory is [refused](crate::ErrorKind::OverCap).
    pub max_bytes: Option<u64>,
    /// To clear, delete or replace it is [refused](crate::ErrorKind::Protected). It still expires.
    pub protect: bool,
}

impl Policy {
    /// Sets the time to live.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Sets the idle time to live. Queries do not renew it.
    pub fn idle_ttl(self, idle_ttl: Duration) -> Self {
        Self { idle_ttl: Some(idle_ttl), ..self }
    }

    /// Sets the cap on memory.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Protects the filter.
    pub fn protect(self) -> Self {
        Self { protect: true, ..self }
    }
}

impl From<Policy> for wire::FilterPolicy {
    fn from(policy: Policy) -> Self {
        Self {
            ttl: policy.ttl.map(wire_duration),
            idle_ttl: policy.idle_ttl.map(wire_duration),
            max_bytes: wire_limit(policy.max_bytes),
            protect: policy.protect,
        }
    }
}

impl From<wire::FilterPolicy> for Policy {
    fn from(policy: wire::FilterPolicy) -> Self {
        Self {
            ttl: policy.ttl.and_then(|ttl| ttl.try_into().ok()),
            idle_ttl: policy.idle_ttl.and_then(|ttl| ttl.try_into().ok()),
            max_bytes: (policy.max_bytes != 0).then_some(policy.max_bytes),
            protect: policy.protect,
        }
    }
}

/// On the wire 0 means none. A limit of 0 must not become that, so it goes as the least there is.
pub(crate) fn wire_limit(limit: Option<u64>) -> u64 {
    limit.map_or(0, |limit| limit.max(1))
}

/// What [`Filter::update`](crate::Filter::update) changes. The rest stays as it is.
///
/// ```
/// use std::time::Duration;
/// use bloomsmith_client::Update;
///
/// let update = Update::default().ttl(Duration::from_secs(60)).max_bytes(None).protect(false);
/// # let _ = update;
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Update {
    ttl: Option<Option<Duration>>,
    idle_ttl: Option<Option<Duration>>,
    max_bytes: Option<Option<u64>>,
    protect: Option<bool>,
    when_full: Option<WhenFull>,
}

impl Update {
    /// Expires the filter this long from now, or with `None` never for its age.
    pub fn ttl(self, ttl: impl Into<Option<Duration>>) -> Self {
        Self { ttl: Some(ttl.into()), ..self }
    }

    /// Sets the idle time to live, which counts from now. `None` removes it.
    pub fn idle_ttl(self, idle_ttl: impl Into<Option<Duration>>) -> Self {
        Self { idle_ttl: Some(idle_ttl.into()), ..self }
    }

    /// Sets the cap on memory. `None` removes it.
    pub fn max_bytes(self, bytes: impl Into<Option<u64>>) -> Self {
        Self { max_bytes: Some(bytes.into()), ..self }
    }

    /// Protects the filter, or ends that.
    pub fn protect(self, protect: bool) -> Self {
        Self { protect: Some(protect), ..self }
    }

    /// Sets what happens past the capacity.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full: Some(when_full), ..self }
    }

    pub(crate) fn into_request(self, name: &str) -> wire::UpdateFilterRequest {
        // On the wire zero means none, so a time of zero goes as one that is refused as too short.
        let time = |time: Option<Duration>| {
            wire_duration(time.map_or(Duration::ZERO, |time| time.max(Duration::from_nanos(1))))
        };
        wire::UpdateFilterRequest {
            name: name.to_owned(),
            ttl: self.ttl.map(time),
            idle_ttl: self.idle_ttl.map(time),
            max_bytes: self.max_bytes.map(wire_limit),
            protect: self.protect,
            when_full: to_wire(self.when_full),
        }
    }
}
