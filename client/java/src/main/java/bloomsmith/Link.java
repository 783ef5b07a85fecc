package bloomsmith;

import bloomsmith.v1.Batch;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.concurrent.TimeUnit;

/** One gRPC stream of a lane, from its opening to its end. It is used only on the loop. */
final class Link<Q, R> extends ClientCall.Listener<R> {
  /** Below nginx's default limit on the body of a request, which is 1 MiB for a whole stream. */
  private static final long MAX_PROXIED_BYTES = 1000 << 10;

  /** Below Envoy's default timeout of a route, which is 15 s. */
  private static final long MAX_PROXIED_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** More than a request has besides its name and its batch. */
  private static final int OTHER_FIELDS_BYTES = 32;

  private final Lane lane;
  private final Connection connection;
  private final Op<Q, R, ?> op;
  private Route route;
  private ClientCall<Q, R> call;
  private long openedAt;
  private long sentBytes;
  private boolean isOpen;
  private boolean isUsedUp;

  /** The lane has let go of it, and hears no more from it. */
  private volatile boolean isDropped;

  Link(Lane lane, Connection connection, Op<Q, R, ?> op) {
    this.lane = lane;
    this.connection = connection;
    this.op = op;
  }

  void open() {
    if (!isDropped) {
      connection.route().whenCompleteAsync(this::onRoute, connection.engine::onLoop);
    }
  }

  /** Nothing is sent before the server has taken the stream, so a failed dial leaves no doubt. */
  boolean isOpen() {
    return isOpen;
  }

  /** Returns whether it is open, and new batches should take another stream. */
  boolean isRetired() {
    return isOpen && (isUsedUp || route.isRetired());
  }

  /** Returns false if the message must wait for the next stream. */
  boolean trySend(Group group) {
    String name = group.first().target.name;
    Batch batch = group.toWire();
    if (route.health.isProxied()) {
      // A proxy would cut a longer stream. No stream would do better for the first message.
      boolean isFirst = sentBytes == 0;
      sentBytes += name.length() + batch.getSerializedSize() + OTHER_FIELDS_BYTES;
      boolean isOld = System.nanoTime() - openedAt >= MAX_PROXIED_NANOS;
      isUsedUp |= !isFirst && (isOld || sentBytes > MAX_PROXIED_BYTES);
    }
    if (!isUsedUp) {
      call.sendMessage(op.request(name, batch, group.first().isRetry, connection.consistency));
    }
    return !isUsedUp;
  }

  /** Ends the stream: in order if it is idle, or the server would count a cancelled call. */
  void drop(boolean isIdle) {
    isDropped = true;
    if (isOpen && isIdle) {
      call.halfClose();
    } else if (call != null) {
      call.cancel("the client stopped waiting", null);
    }
  }

  private void onRoute(Route found, Throwable error) {
    if (isDropped) {
      return;
    }
    if (error != null) {
      lane.onEnd(new Failure(BloomsmithException.from(error)));
      return;
    }
    route = found;
    openedAt = System.nanoTime();
    call = route.newOwnCall(op.method(), () -> !isDropped && lane.wouldMove());
    call.start(this, new Metadata());
    call.request(Integer.MAX_VALUE);
  }

  @Override
  public void onHeaders(Metadata headers) {
    isOpen = true;
    if (!isDropped) {
      lane.send();
    }
  }

  @Override
  public void onMessage(R response) {
    if (!isDropped) {
      lane.onReply(op.reply(response));
    }
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    isOpen = false;
    call = null;
    if (!isDropped) {
      Status early = Status.UNAVAILABLE.withDescription("the stream ended early");
      lane.onEnd(route.failure(status.isOk() ? early : status, trailers));
    }
  }
}
