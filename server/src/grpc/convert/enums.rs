//! Enums of requests.

use bloomsmith_filter::Format;
use bloomsmith_proto::{self as pb, convert};

use crate::error::{Error, Result};
use crate::service::Consistency;

pub(in crate::grpc) fn consistency(given: i32) -> Result<Consistency> {
    Ok(match convert::known("consistency", given).map_err(Error::InvalidRequest)? {
        pb::Consistency::Unspecified => Consistency::default(),
        pb::Consistency::Majority => Consistency::Majority,
        pb::Consistency::Local => Consistency::Local,
    })
}

pub(in crate::grpc) fn file_format(given: i32) -> Result<Format> {
    convert::format(given).map_err(Error::InvalidRequest)
}
