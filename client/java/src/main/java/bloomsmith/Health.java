package bloomsmith;

import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse;
import io.grpc.health.v1.HealthGrpc;
import io.grpc.stub.ClientCalls;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;

/** Follows what a replica says of its health and its cluster. */
final class Health extends ClientCall.Listener<HealthCheckResponse> {
  private static final Metadata.Key<String> CLUSTER = Route.header("bloomsmith-cluster");
  private static final Metadata.Key<String> DATE = Route.header("date");

  /** Completes when the replica has first answered, or has failed to. */
  final CompletableFuture<Void> probed = new CompletableFuture<>();

  private final Route route;
  private final boolean hasTls;
  private final ClientCall<HealthCheckRequest, HealthCheckResponse> call;
  private final AtomicBoolean isPinging = new AtomicBoolean();
  private volatile boolean isHealthy = true;
  private volatile boolean isProxied;
  private volatile String cluster;

  Health(Route route, boolean hasTls) {
    this.route = route;
    this.hasTls = hasTls;
    call = route.newOwnCall(HealthGrpc.getWatchMethod(), () -> false);
  }

  void watch(Consistency consistency) {
    call.start(this, new Metadata());
    call.request(Integer.MAX_VALUE);
    call.sendMessage(HealthCheckRequest.newBuilder().setService(consistency.healthService).build());
    call.halfClose();
  }

  synchronized void stop() {
    call.cancel("the connection is no longer used", null);
  }

  /** Makes a live replica send something, which the socket's count of reads then shows. */
  void ping() {
    if (!isPinging.getAndSet(true)) {
      var check = route.newOwnCall(HealthGrpc.getCheckMethod(), () -> false);
      ClientCalls.futureUnaryCall(check, HealthCheckRequest.getDefaultInstance())
          .addListener(() -> isPinging.set(false), Runnable::run);
    }
  }

  boolean isHealthy() {
    return isHealthy;
  }

  boolean isProxied() {
    return isProxied;
  }

  /** Returns null for a single server, and for a replica that has yet to join. */
  String cluster() {
    return cluster;
  }

  @Override
  public void onHeaders(Metadata headers) {
    cluster = headers.get(CLUSTER);
    // The server sends no date, and HTTP obliges a proxy to add one.
    isProxied = headers.containsKey(DATE);
  }

  @Override
  public void onMessage(HealthCheckResponse response) {
    isHealthy = response.getStatus() != HealthCheckResponse.ServingStatus.NOT_SERVING;
    probed.complete(null);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    if (probed.isDone()) {
      // The connection is gone, or the server is stopping.
      route.retire();
      return;
    }
    BloomsmithException error = explain(status, trailers);
    if (!status.isOk() && (error.isRetryable() || error.kind() == ErrorKind.TLS)) {
      probed.completeExceptionally(error);
    } else {
      // Something answered, but will not say how it is. Its calls will show.
      probed.complete(null);
    }
  }

  private BloomsmithException explain(Status status, Metadata trailers) {
    String mistake = route.socket.tlsMistake(hasTls);
    if (mistake == null && route.socket.reads() > 0 && Statuses.isFromTls(status)) {
      mistake =
          "failed the TLS handshake, which needs a current certificate for that name from a"
              + " trusted authority: "
              + Statuses.rootCause(status);
    }
    return mistake == null
        ? Statuses.toError(route.replica, status, trailers)
        : new BloomsmithException(ErrorKind.TLS, route.replica + " " + mistake);
  }
}
