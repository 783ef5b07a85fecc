package example;

import bloomsmith.v1.AddStreamRequest;
import bloomsmith.v1.AddStreamResponse;
import bloomsmith.v1.Batch;
import bloomsmith.v1.ContainsStreamRequest;
import bloomsmith.v1.ContainsStreamResponse;
import bloomsmith.v1.FilterServiceGrpc.FilterServiceBlockingV2Stub;
import com.google.protobuf.ByteString;
import io.grpc.StatusException;
import io.grpc.stub.BlockingClientCall;
import java.util.BitSet;
import java.util.List;
import java.util.function.Function;

/** AddStream or ContainsStream, as keys in and answers out. */
record Exchange<Q, R>(
    BlockingClientCall<Q, R> call, Function<Batch, Q> request, Function<R, ByteString> bitmap) {

  static Exchange<?, ?> open(FilterServiceBlockingV2Stub stub, String name, boolean add) {
    if (add) {
      var request = AddStreamRequest.newBuilder().setName(name).setBitmap(true);
      return new Exchange<>(
          stub.addStream(),
          batch -> request.setBatch(batch).build(),
          AddStreamResponse::getIsNewBitmap);
    }
    var request = ContainsStreamRequest.newBuilder().setName(name).setBitmap(true);
    return new Exchange<>(
        stub.containsStream(),
        batch -> request.setBatch(batch).build(),
        ContainsStreamResponse::getMaybeBitmap);
  }

  void write(List<byte[]> keys) throws StatusException, InterruptedException {
    call.write(request.apply(Keys.pack(keys)));
  }

  void halfClose() {
    call.halfClose();
  }

  BitSet read() throws StatusException, InterruptedException {
    return Keys.unpack(bitmap.apply(call.read()));
  }

  void readEnd() throws StatusException, InterruptedException {
    if (call.read() != null) {
      throw new IllegalStateException("more replies than batches");
    }
  }
}
