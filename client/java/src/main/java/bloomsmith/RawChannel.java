package bloomsmith;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Deadline;
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall;
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;

/** The channel of the generated stubs. Each call goes once, to the replica that is in use. */
final class RawChannel extends Channel {
  private final Connection connection;

  RawChannel(Connection connection) {
    this.connection = connection;
  }

  @Override
  public String authority() {
    return connection.engine.settings.addresses.get(0).toString();
  }

  @Override
  public <Q, R> ClientCall<Q, R> newCall(MethodDescriptor<Q, R> method, CallOptions options) {
    Deadline deadline = options.getDeadline();
    Duration left =
        deadline == null ? null : Duration.ofNanos(deadline.timeRemaining(TimeUnit.NANOSECONDS));
    Route route;
    try {
      route = CallLimit.after(left).await(connection.route());
    } catch (BloomsmithException error) {
      return new FailedCall<>(statusOf(error.kind()).withDescription(error.getMessage()));
    }
    // The channel's own executor is the loop, which a user's observer must not hold up.
    Executor executor = Objects.requireNonNullElse(options.getExecutor(), Engine.CALLBACKS);
    ClientCall<Q, R> call = route.newCall(method, options.withExecutor(executor), () -> true);
    return new SimpleForwardingClientCall<>(call) {
      @Override
      public void start(Listener<R> listener, Metadata headers) {
        super.start(judging(route, listener), headers);
      }
    };
  }

  private static <R> ClientCall.Listener<R> judging(Route route, ClientCall.Listener<R> listener) {
    return new SimpleForwardingClientCallListener<>(listener) {
      @Override
      public void onClose(Status status, Metadata trailers) {
        if (status.getCode() == Status.Code.UNAVAILABLE) {
          route.failure(status, trailers);
        }
        super.onClose(status, trailers);
      }
    };
  }

  private static Status statusOf(ErrorKind kind) {
    return switch (kind) {
      case TIMEOUT -> Status.DEADLINE_EXCEEDED;
      case CANCELLED, CLOSED -> Status.CANCELLED;
      default -> Status.UNAVAILABLE;
    };
  }

  /** A call for which there is no route. */
  private static final class FailedCall<Q, R> extends ClientCall<Q, R> {
    private final Status status;

    FailedCall(Status status) {
      this.status = status;
    }

    @Override
    public void start(Listener<R> listener, Metadata headers) {
      listener.onClose(status, new Metadata());
    }

    @Override
    public void request(int count) {}

    @Override
    public void cancel(String message, Throwable cause) {}

    @Override
    public void halfClose() {}

    @Override
    public void sendMessage(Q message) {}
  }
}
