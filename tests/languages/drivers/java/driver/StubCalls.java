package driver;

import bloomsmith.Client;
import bloomsmith.v1.ClusterServiceGrpc;
import bloomsmith.v1.GetStatusRequest;
import bloomsmith.v1.ReplicaStatus;
import io.grpc.StatusRuntimeException;
import java.io.IOException;

/** For each byte of input, calls one generated stub and prints who answered, or the status. */
public final class StubCalls {
  /** Ends with its input. */
  public static void main(String[] args) throws IOException {
    var cluster = ClusterServiceGrpc.newBlockingStub(Client.connect().channel());
    while (System.in.read() >= 0) {
      try {
        var replicas = cluster.getStatus(GetStatusRequest.getDefaultInstance()).getReplicasList();
        var called = replicas.stream().filter(ReplicaStatus::getCalled).findFirst().orElseThrow();
        System.out.println(called.getAddress());
      } catch (StatusRuntimeException error) {
        System.out.println(error.getStatus().getCode());
      }
    }
  }
}
