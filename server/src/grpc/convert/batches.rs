//! Adds, queries and searches. Each call has messages of its own, so those of streams go by way of
//! the unary ones. `is_resent` says that gRPC itself has sent the call again.

use std::num::NonZeroUsize;

use bloomsmith_proto as pb;
use bytes::Bytes;

use super::enums::consistency;
use crate::error::{Error, Result};
use crate::limits::Lease;
use crate::service::{
    AddReply, AddRequest, AnswerForm, Answers, BatchRequest, BulkSummary, KeyForm, SearchReply,
    SearchRequest,
};

pub(in crate::grpc) fn add_request(
    request: pb::AddRequest,
    lease: Option<Lease>,
    is_resent: bool,
) -> Result<AddRequest> {
    let batch = BatchRequest {
        name: request.name,
        keys: key_form(request.batch.unwrap_or_default())?,
        consistency: consistency(request.consistency)?,
        answer_form: answer_form(request.bitmap),
        lease,
    };
    Ok(AddRequest { batch, skips_answers: request.skip_new, is_retry: request.retry, is_resent })
}

pub(in crate::grpc) fn add_stream_request(
    request: pb::AddStreamRequest,
    lease: Option<Lease>,
    is_resent: bool,
) -> Result<AddRequest> {
    let pb::AddStreamRequest { name, batch, retry, bitmap, skip_new, consistency } = request;
    add_request(
        pb::AddRequest { name, batch, retry, bitmap, skip_new, consistency },
        lease,
        is_resent,
    )
}

pub(in crate::grpc) fn bulk_add_request(
    request: pb::BulkAddRequest,
    lease: Option<Lease>,
    is_resent: bool,
) -> Result<AddRequest> {
    let pb::BulkAddRequest { name, batch, retry, consistency } = request;
    let request = pb::AddRequest { name, batch, retry, bitmap: false, skip_new: true, consistency };
    add_request(request, lease, is_resent)
}

pub(in crate::grpc) fn add_response(reply: AddReply) -> pb::AddResponse {
    let (is_new, is_new_bitmap) = flags_and_bitmap(reply.is_new);
    pb::AddResponse {
        is_new,
        is_new_bitmap,
        new_count: reply.new_count,
        uncertain: reply.uncertain,
        over_capacity: reply.rate_over_capacity.is_some(),
        estimated_fp_rate: reply.rate_over_capacity.unwrap_or_default(),
    }
}

pub(in crate::grpc) fn add_stream_response(reply: AddReply) -> pb::AddStreamResponse {
    let response = add_response(reply);
    pb::AddStreamResponse {
        is_new: response.is_new,
        is_new_bitmap: response.is_new_bitmap,
        new_count: response.new_count,
        uncertain: response.uncertain,
        over_capacity: response.over_capacity,
        estimated_fp_rate: response.estimated_fp_rate,
    }
}

pub(in crate::grpc) fn bulk_add_response(summary: BulkSummary) -> pb::BulkAddResponse {
    pb::BulkAddResponse {
        key_count: summary.key_count,
        new_count: summary.new_count,
        uncertain: summary.uncertain,
        over_capacity: summary.rate_over_capacity.is_some(),
        estimated_fp_rate: summary.rate_over_capacity.unwrap_or_default(),
    }
}

pub(in crate::grpc) fn contains_request(
    request: pb::ContainsRequest,
    lease: Option<Lease>,
) -> Result<BatchRequest> {
    Ok(BatchRequest {
        name: request.name,
        keys: key_form(request.batch.unwrap_or_default())?,
        consistency: consistency(request.consistency)?,
        answer_form: answer_form(request.bitmap),
        lease,
    })
}

pub(in crate::grpc) fn contains_stream_request(
    request: pb::ContainsStreamRequest,
    lease: Option<Lease>,
) -> Result<BatchRequest> {
    let pb::ContainsStreamRequest { name, batch, bitmap, consistency } = request;
    contains_request(pb::ContainsRequest { name, batch, bitmap, consistency }, lease)
}

pub(in crate::grpc) fn contains_response(answers: Answers) -> pb::ContainsResponse {
    let (maybe, maybe_bitmap) = flags_and_bitmap(answers);
    pb::ContainsResponse { maybe, maybe_bitmap }
}

pub(in crate::grpc) fn contains_stream_response(answers: Answers) -> pb::ContainsStreamResponse {
    let (maybe, maybe_bitmap) = flags_and_bitmap(answers);
    pb::ContainsStreamResponse { maybe, maybe_bitmap }
}

pub(in crate::grpc) fn search_request(request: pb::SearchRequest) -> Result<SearchRequest> {
    Ok(SearchRequest {
        names: request.names,
        prefix: request.prefix,
        keys: key_form(request.batch.unwrap_or_default())?,
        any_only: request.any_only,
        allows_missing: request.allow_missing,
        consistency: consistency(request.consistency)?,
    })
}

pub(in crate::grpc) fn search_response(reply: SearchReply) -> pb::SearchResponse {
    let matches = reply.matches.into_iter().map(|(name, bitmap)| pb::SearchMatch {
        name: name.as_str().into(),
        maybe_bitmap: bitmap.into(),
    });
    pb::SearchResponse {
        maybe: reply.maybe,
        matches: matches.collect(),
        missing: reply.missing.iter().map(|name| name.as_str().into()).collect(),
        filter_count: reply.filter_count as u32,
        estimated_fp_rate: reply.rate,
    }
}

/// No key is copied.
pub(super) fn key_form(pb::Batch { keys, packed, ints }: pb::Batch) -> Result<KeyForm> {
    let (data, lengths) = keys.into_parts();
    let packed = packed.filter(|packed| !packed.data.is_empty() || !packed.lengths.is_empty());
    match packed {
        None if ints.is_empty() => Ok(KeyForm::Varied { data: data.into(), lengths }),
        None if lengths.is_empty() => Ok(KeyForm::Ints(ints)),
        Some(packed) if lengths.is_empty() && ints.is_empty() => packed_form(packed),
        _ => Err(Error::InvalidBatch(
            "a batch has one of keys, packed and ints, but this has two".into(),
        )),
    }
}

fn packed_form(pb::PackedKeys { data, lengths, width }: pb::PackedKeys) -> Result<KeyForm> {
    match NonZeroUsize::new(width as usize) {
        None => Ok(KeyForm::Varied { data, lengths }),
        Some(width) if lengths.is_empty() => Ok(KeyForm::Uniform { data, width }),
        Some(_) => {
            Err(Error::InvalidBatch("packed has both lengths and width, but must have one".into()))
        }
    }
}

fn answer_form(wants_bitmap: bool) -> AnswerForm {
    if wants_bitmap { AnswerForm::Bitmap } else { AnswerForm::Flags }
}

/// A reply has a field for each form, of which at most one is filled.
fn flags_and_bitmap(answers: Answers) -> (Vec<bool>, Bytes) {
    match answers {
        Answers::Flags(flags) => (flags, Bytes::new()),
        Answers::Bitmap(bitmap) => (Vec::new(), bitmap.into()),
        Answers::Omitted => (Vec::new(), Bytes::new()),
    }
}
