//! Specs, and descriptions of filters.

use bloomsmith_filter::Spec;
use bloomsmith_proto::{self as pb, convert};

use crate::error::{Error, Result};
use crate::service::FilterInfo;

pub(in crate::grpc) fn spec(given: Option<pb::FilterSpec>) -> Result<Spec> {
    convert::spec(given.unwrap_or_default()).map_err(Error::InvalidSpec)
}

pub(in crate::grpc) fn filter_info(info: FilterInfo) -> pb::FilterInfo {
    pb::FilterInfo {
        name: info.name.as_str().into(),
        uid: info.uid.to_string(),
        digest: info.digest.map(|digest| digest.to_vec().into()).unwrap_or_default(),
        damage: info.damage.unwrap_or_default(),
        ..convert::filter_info(&info.spec, info.size_bytes, info.load, &info.layers)
    }
}
