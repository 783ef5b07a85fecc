//! Specs, and descriptions of filters.

use std::time::{Duration, SystemTime};

use bloomsmith_filter::Spec;
use bloomsmith_proto::{self as pb, convert};

use super::policy::filter_policy;
use crate::error::{Error, Result};
use crate::service::FilterInfo;

pub(in crate::grpc) fn spec(given: Option<pb::FilterSpec>) -> Result<Spec> {
    convert::spec(given.unwrap_or_default()).map_err(Error::InvalidSpec)
}

pub(in crate::grpc) fn filter_info(info: FilterInfo) -> pb::FilterInfo {
    let timestamp = |millis| (SystemTime::UNIX_EPOCH + Duration::from_millis(millis)).into();
    pb::FilterInfo {
        name: info.name.as_str().into(),
        uid: info.uid.to_string(),
        digest: info.digest.map(|digest| digest.to_vec().into()).unwrap_or_default(),
        damage: info.damage.unwrap_or_default(),
        policy: Some(filter_policy(info.policy)),
        part_count: info.part.count.into(),
        reserved_bytes: info.reserved_bytes,
        create_time: info.created.map(timestamp),
        write_time: info.written.map(timestamp),
        expire_time: info.expires.map(timestamp),
        ..convert::filter_info(&info.spec, info.size_bytes, info.load, &info.layers, &info.bases)
    }
}
