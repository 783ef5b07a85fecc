//! Each call has messages of its own. These turn the streaming ones into the unary ones and back.

use bloomsmith_proto as pb;

pub(super) fn add_request(request: pb::AddStreamRequest) -> pb::AddRequest {
    let pb::AddStreamRequest { name, batch, retry, bitmap, skip_new, consistency } = request;
    pb::AddRequest { name, batch, retry, bitmap, skip_new, consistency }
}

pub(super) fn bulk_request(request: pb::BulkAddRequest) -> pb::AddRequest {
    let pb::BulkAddRequest { name, batch, retry, consistency } = request;
    pb::AddRequest { name, batch, retry, bitmap: false, skip_new: true, consistency }
}

pub(super) fn add_response(response: pb::AddResponse) -> pb::AddStreamResponse {
    pb::AddStreamResponse {
        is_new: response.is_new,
        is_new_bitmap: response.is_new_bitmap,
        new_count: response.new_count,
        uncertain: response.uncertain,
        over_capacity: response.over_capacity,
        estimated_fp_rate: response.estimated_fp_rate,
    }
}

pub(super) fn contains_request(request: pb::ContainsStreamRequest) -> pb::ContainsRequest {
    let pb::ContainsStreamRequest { name, batch, bitmap, consistency } = request;
    pb::ContainsRequest { name, batch, bitmap, consistency }
}

pub(super) fn contains_response(response: pb::ContainsResponse) -> pb::ContainsStreamResponse {
    let pb::ContainsResponse { maybe, maybe_bitmap } = response;
    pb::ContainsStreamResponse { maybe, maybe_bitmap }
}
