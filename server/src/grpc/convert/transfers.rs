//! Imports and merges.

use bloomsmith_filter::MergeReport;
use bloomsmith_proto::{self as pb, convert};

use super::batches::key_form;
use super::policy::policy;
use crate::catalog::is_default;
use crate::error::{Error, Result};
use crate::peers::{PeerRequest, PeerTls};
use crate::service::{FollowProgress, ImportRequest, MergeRequest, OwnChain};

/// Of a message after the first, only the data is read.
pub(in crate::grpc) fn import_request(
    request: pb::ImportFilterRequest,
    is_first: bool,
) -> Result<ImportRequest> {
    let request = if is_first {
        request
    } else {
        pb::ImportFilterRequest { data: request.data, ..Default::default() }
    };
    let policy = policy(request.policy)?;
    if request.merge && !is_default(&policy) {
        return Err(Error::InvalidRequest("policy is set, but a merge keeps its target's".into()));
    }
    Ok(ImportRequest {
        name: request.name,
        origin: convert::origin(request.format, request.funnel, request.key_type)
            .map_err(Error::InvalidRequest)?,
        merge: request.merge,
        force: request.force,
        stack: request.stack,
        policy,
        own_chain: OwnChain {
            capacity: Some(request.capacity).filter(|&capacity| capacity > 0),
            fp_rate: request.fp_rate,
        },
        expected: key_form(request.expect.unwrap_or_default())?,
        data: request.data,
    })
}

pub(in crate::grpc) fn merge_request(request: pb::MergeRequest) -> MergeRequest {
    let pb::MergeRequest { name, source, peer, force, dry_run, stack } = request;
    MergeRequest { name, source, peer: peer.map(peer_request), force, dry_run, stack }
}

pub(in crate::grpc) fn follow_request(request: pb::FollowRequest) -> MergeRequest {
    let pb::FollowRequest { name, source, peer, force, stack } = request;
    merge_request(pb::MergeRequest { name, source, peer, force, stack, dry_run: false })
}

pub(in crate::grpc) fn follow_response(progress: FollowProgress) -> pb::FollowResponse {
    let lag = progress.as_of.elapsed().try_into().ok();
    pb::FollowResponse { lag, estimated_fp_rate: progress.rate }
}

fn peer_request(pb::Peer { address, tls, token }: pb::Peer) -> PeerRequest {
    let tls = tls.map(|pb::PeerTls { ca_pem, server_name }| PeerTls { ca_pem, server_name });
    PeerRequest { address, tls, token }
}

pub(in crate::grpc) fn merge_response(
    MergeReport { added_bits, load, bases }: MergeReport,
) -> pb::MergeResponse {
    let report = pb::MergeReport {
        added_bits,
        estimated_count: load.estimated_count,
        estimated_fp_rate: load.estimated_fp_rate,
        over_capacity: load.over_capacity,
        base_count: bases as u32,
    };
    pb::MergeResponse { report: Some(report) }
}
