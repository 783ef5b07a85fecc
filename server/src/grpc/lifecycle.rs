//! The calls that create, describe, rename and remove filters. Each may take long.

use bloomsmith_proto as pb;

use super::spec;
use crate::error::{Error, Quoted, Result};
use crate::store::{Entry, Name, Store, Uid};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

pub(super) fn create(
    store: &Store,
    request: pb::CreateFilterRequest,
) -> Result<pb::CreateFilterResponse> {
    let name = Name::new("name", request.name)?;
    let (entry, created) = store.create(&name, spec::parse(&request.spec.unwrap_or_default())?)?;
    Ok(pb::CreateFilterResponse { filter: Some(describe(&name, &entry)), created })
}

pub(super) fn get(store: &Store, request: pb::GetFilterRequest) -> Result<pb::GetFilterResponse> {
    let name = Name::new("name", request.name)?;
    let entry = store.get(&name)?;
    let mut info = describe(&name, &entry);
    if request.with_digest {
        info.digest = entry.filter.digest().to_vec().into();
    }
    Ok(pb::GetFilterResponse { filter: Some(info) })
}

pub(super) fn list(
    store: &Store,
    request: pb::ListFiltersRequest,
) -> Result<pb::ListFiltersResponse> {
    let size = match request.page_size {
        0 => DEFAULT_PAGE,
        size => MAX_PAGE.min(size as usize),
    };
    // The token is the last name of the page before, so paging survives any change.
    let found = store.list(&request.prefix, &request.page_token, size + 1);
    let next_page_token = if found.len() > size { found[size - 1].0.as_str() } else { "" }.into();
    let filters = found.iter().take(size).map(|(name, entry)| describe(name, entry)).collect();
    Ok(pb::ListFiltersResponse { filters, next_page_token })
}

pub(super) fn clear(
    store: &Store,
    request: pb::ClearFilterRequest,
) -> Result<pb::ClearFilterResponse> {
    let name = Name::new("name", request.name)?;
    let entry = store.clear(&name, expected(&request.expected_uid)?)?;
    Ok(pb::ClearFilterResponse { filter: Some(describe(&name, &entry)) })
}

pub(super) fn delete(
    store: &Store,
    request: pb::DeleteFilterRequest,
) -> Result<pb::DeleteFilterResponse> {
    store.delete(Name::new("name", request.name)?, expected(&request.expected_uid)?)?;
    Ok(pb::DeleteFilterResponse {})
}

pub(super) fn rename(
    store: &Store,
    request: pb::RenameFilterRequest,
) -> Result<pb::RenameFilterResponse> {
    let name = Name::new("name", request.name)?;
    let new_name = Name::new("new_name", request.new_name)?;
    let entry = store.rename(name, &new_name, request.replace, expected(&request.expected_uid)?)?;
    Ok(pb::RenameFilterResponse { filter: Some(describe(&new_name, &entry)) })
}

pub(super) fn describe(name: &Name, Entry { uid, filter, .. }: &Entry) -> pb::FilterInfo {
    let load = filter.load();
    let layers = filter.layers().into_iter().map(|layer| pb::LayerInfo {
        bits: layer.geometry.bits(),
        hashes: layer.geometry.hashes(),
        set_bits: layer.set_bits,
    });
    pb::FilterInfo {
        name: name.as_str().into(),
        uid: uid.to_string(),
        spec: Some(spec::describe(filter.spec())),
        size_bytes: filter.size_bytes(),
        estimated_count: load.estimated_count,
        estimated_fp_rate: load.estimated_fp_rate,
        over_capacity: load.over_capacity,
        digest: Default::default(),
        layers: layers.collect(),
    }
}

fn expected(uid: &str) -> Result<Option<Uid>> {
    let malformed = |_| {
        let uid = Quoted::new(uid);
        Error::InvalidRequest(format!("expected_uid is {uid}, but must be a filter's uid or empty"))
    };
    (!uid.is_empty()).then(|| uid.parse().map_err(malformed)).transpose()
}
