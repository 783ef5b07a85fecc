package bloomsmith;

import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.concurrent.CompletableFuture;

/** One blocking unary call, which is safe to repeat, with its retries. */
final class Unary<Q, R> {
  /** How the client's timeout applies. */
  enum Patience {
    /** The whole call must end within it. */
    SHORT,
    /** A try goes on for as long as the server answers pings. None begins after the timeout. */
    PATIENT,
    /** Tries go on for as long as the server answers pings. */
    LONG
  }

  private final Connection connection;
  private final Settings settings;
  private final MethodDescriptor<Q, R> method;
  private final Patience patience;
  private final CallLimit limit;
  private final CallLimit timeout;
  private BloomsmithException lastError;
  private R reply;

  Unary(Connection connection, MethodDescriptor<Q, R> method, Patience patience, CallLimit limit) {
    this.connection = connection;
    this.settings = connection.engine.settings;
    this.method = method;
    this.patience = patience;
    this.limit = limit;
    this.timeout = CallLimit.after(patience == Patience.LONG ? null : settings.timeout);
  }

  R call(Q request) {
    boolean isUncertain = false;
    for (int failures = 0; ; ) {
      limit.check();
      boolean hasRetries = failures < settings.retries;
      Failure failure = attempt(request, hasRetries);
      if (failure == null) {
        return reply;
      }
      // One try that may have been applied makes the whole call uncertain.
      isUncertain |= failure.error().isUncertain();
      if (!failure.isTransient() || !hasRetries) {
        throw failure.error().withUncertainty(isUncertain);
      }
      lastError = failure.error();
      if (timeout.nanosLeft() <= 0) {
        var error = patience == Patience.SHORT ? connection.timeOut(lastError) : lastError;
        throw error.withUncertainty(isUncertain);
      }
      limit.sleep(Settings.backoffMillis(++failures));
    }
  }

  /** Returns null if the try has set {@link #reply}. */
  private Failure attempt(Q request, boolean mayMove) {
    Route route;
    try {
      route = limit.await(connection.route());
    } catch (BloomsmithException error) {
      return new Failure(error);
    }
    var ended = new CompletableFuture<Failure>();
    ClientCall<Q, R> call = route.newOwnCall(method, () -> mayMove);
    call.start(listener(route, ended), new Metadata());
    try {
      call.request(1);
      call.sendMessage(request);
      call.halfClose();
      return await(route, ended);
    } finally {
      if (!ended.isDone()) {
        call.cancel("the caller stopped waiting", null);
      }
    }
  }

  private Failure await(Route route, CompletableFuture<Failure> ended) {
    long reads = route.socket.reads();
    int ticks = 0;
    while (!limit.awaitFor(ended, settings.tickNanos()) && !connection.engine.isClosed()) {
      if (patience != Patience.SHORT && reads != route.socket.reads()) {
        reads = route.socket.reads();
        ticks = 0;
      } else if (++ticks >= Settings.TICKS_PER_TIMEOUT) {
        return new Failure(connection.timeOut(lastError));
      }
      route.health.ping();
    }
    return ended.getNow(new Failure(BloomsmithException.closed()));
  }

  private ClientCall.Listener<R> listener(Route route, CompletableFuture<Failure> ended) {
    return new ClientCall.Listener<>() {
      @Override
      public void onMessage(R message) {
        reply = message;
      }

      @Override
      public void onClose(Status status, Metadata trailers) {
        ended.complete(status.isOk() && reply != null ? null : route.failure(status, trailers));
      }
    };
  }
}
