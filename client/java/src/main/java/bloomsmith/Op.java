package bloomsmith;

import bloomsmith.v1.AddStreamRequest;
import bloomsmith.v1.AddStreamResponse;
import bloomsmith.v1.Batch;
import bloomsmith.v1.ContainsStreamRequest;
import bloomsmith.v1.ContainsStreamResponse;
import bloomsmith.v1.FilterServiceGrpc;
import io.grpc.MethodDescriptor;

/** What a lane asks of the server: its messages, and the type of its answers. */
interface Op<Q, R, A> {
  Op<AddStreamRequest, AddStreamResponse, Added> ADD = new Add();
  Op<ContainsStreamRequest, ContainsStreamResponse, Boolean> CONTAINS = new Contains();

  MethodDescriptor<Q, R> method();

  Q request(String name, Batch batch, boolean isRetry, Consistency consistency);

  Reply reply(R response);

  A answer(Reply reply, int index);

  /** Adds keys. */
  final class Add implements Op<AddStreamRequest, AddStreamResponse, Added> {
    @Override
    public MethodDescriptor<AddStreamRequest, AddStreamResponse> method() {
      return FilterServiceGrpc.getAddStreamMethod();
    }

    @Override
    public AddStreamRequest request(String name, Batch batch, boolean isRetry, Consistency level) {
      var request = AddStreamRequest.newBuilder().setName(name).setBatch(batch).setBitmap(true);
      return request.setRetry(isRetry).setConsistency(level.wire).build();
    }

    @Override
    public Reply reply(AddStreamResponse response) {
      byte[] bitmap = response.getIsNewBitmap().toByteArray();
      return new Reply(bitmap, 0, 0, response.getUncertain(), response.getEstimatedFpRate());
    }

    @Override
    public Added answer(Reply reply, int index) {
      return reply.added(index);
    }
  }

  /** Queries keys. */
  final class Contains implements Op<ContainsStreamRequest, ContainsStreamResponse, Boolean> {
    @Override
    public MethodDescriptor<ContainsStreamRequest, ContainsStreamResponse> method() {
      return FilterServiceGrpc.getContainsStreamMethod();
    }

    @Override
    public ContainsStreamRequest request(
        String name, Batch batch, boolean isRetry, Consistency level) {
      var request = ContainsStreamRequest.newBuilder().setName(name).setBatch(batch);
      return request.setBitmap(true).setConsistency(level.wire).build();
    }

    @Override
    public Reply reply(ContainsStreamResponse response) {
      return new Reply(response.getMaybeBitmap().toByteArray(), 0, 0, false, 0);
    }

    @Override
    public Boolean answer(Reply reply, int index) {
      return reply.isSet(index);
    }
  }
}
