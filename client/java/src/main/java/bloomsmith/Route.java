package bloomsmith;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ConnectivityState;
import io.grpc.Context;
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall;
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** One connection to one replica, and what a failed call means for it. */
final class Route {
  private static final Metadata.Key<String> AUTHORIZATION = header("authorization");
  private static final Metadata.Key<String> ENVOY_RETRIES = header("x-envoy-max-retries");
  private static final int STREAM_WINDOW_BYTES = 8 << 20;

  // Another server may reach a shard that this one lacks. But most likely none does, and every call
  // for that shard would then cost a connection.
  private static final long MIN_STAY_WITHOUT_A_SHARD_NANOS = TimeUnit.SECONDS.toNanos(1);

  private static final String PROXY_HINT =
      "A proxy is in between. If the server is up, the likely cause is the proxy's limit on a"
          + " request's size or time: in nginx client_max_body_size or grpc_read_timeout, and in"
          + " Envoy the route's timeout";

  final Candidate replica;
  final SocketWatch socket = new SocketWatch();
  final Health health;

  private final Engine engine;
  private final Settings settings;
  private final ManagedChannel channel;
  private final String firstToken;
  private final long openedAt = System.nanoTime();
  private final Set<TrackedCall<?, ?>> calls = ConcurrentHashMap.newKeySet();
  private final Runnable closer = this::close;

  /** New calls go elsewhere. */
  private volatile boolean isRetired;

  /** So do unanswered ones, since a better replica has been found. */
  private volatile boolean isAbandoned;

  /** Begins to connect, and to ask the replica for its health. */
  Route(Engine engine, Candidate replica, Consistency consistency) {
    this.engine = engine;
    this.replica = replica;
    settings = engine.settings;
    firstToken = settings.token == null ? null : settings.token.secret();
    // This judges the record that is dialled, since a name can stand for anything.
    boolean isPrivate = settings.hasTls || replica.socket().getAddress().isLoopbackAddress();
    if (firstToken != null && !isPrivate && !settings.allowsPlaintext) {
      String message =
          "a token would go to " + replica + " unencrypted: turn TLS on, or allow plaintext";
      throw new BloomsmithException(ErrorKind.TLS, message);
    }
    channel = openChannel();
    health = new Health(this, settings.hasTls);
    health.watch(consistency);
    engine.addCloser(closer);
  }

  static Metadata.Key<String> header(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }

  private ManagedChannel openChannel() {
    Address address = replica.address();
    String host = Objects.requireNonNullElse(settings.tlsServerName, address.host());
    try {
      return NettyChannelBuilder.forAddress(replica.socket(), settings.credentials)
          .overrideAuthority(host + ":" + address.port())
          .eventLoopGroup(engine.loop)
          .executor(engine::onLoop)
          .channelFactory(socket::newSocket)
          .flowControlWindow(STREAM_WINDOW_BYTES)
          .keepAliveTime(settings.timeout.toNanos() / 2, TimeUnit.NANOSECONDS)
          .keepAliveTimeout(settings.timeout.toNanos(), TimeUnit.NANOSECONDS)
          .disableRetry()
          .build();
    } catch (IllegalArgumentException error) {
      ErrorKind kind = settings.hasTls ? ErrorKind.TLS : ErrorKind.INVALID_ADDRESS;
      throw new BloomsmithException(kind, "cannot dial " + replica + ": " + error.getMessage());
    }
  }

  /**
   * Makes a call, which fails when the route is abandoned if {@code wouldMove} holds then. A call
   * on its last try stays, so that a false alarm never becomes an error.
   */
  <Q, R> ClientCall<Q, R> newCall(
      MethodDescriptor<Q, R> method, CallOptions options, BooleanSupplier wouldMove) {
    return new TrackedCall<>(channel.newCall(method, options), wouldMove);
  }

  /** Makes a call of the library's own, which no user's gRPC context can cancel. */
  <Q, R> ClientCall<Q, R> newOwnCall(MethodDescriptor<Q, R> method, BooleanSupplier wouldMove) {
    Context previous = Context.ROOT.attach();
    try {
      return newCall(method, CallOptions.DEFAULT, wouldMove);
    } finally {
      Context.ROOT.detach(previous);
    }
  }

  /** Judges how a call ended, and retires the route if the replica is to blame. */
  Failure failure(Status status, Metadata trailers) {
    BloomsmithException error = Statuses.toError(replica, status, trailers);
    if (health.isProxied() && Statuses.reason(status, trailers).isEmpty()) {
      error = error.withHint(PROXY_HINT);
    }
    boolean isTransient = isTransient(error.kind());
    boolean lacksShard = Statuses.lacksShard(status, trailers);
    boolean stays = lacksShard && System.nanoTime() - openedAt < MIN_STAY_WITHOUT_A_SHARD_NANOS;
    if ((isTransient || error.kind() == ErrorKind.TIMEOUT) && !stays) {
      retire();
    }
    return new Failure(error, isTransient, lacksShard);
  }

  private boolean isTransient(ErrorKind kind) {
    return switch (kind) {
      case UNAVAILABLE -> true;
      case STORAGE_FAILED -> replica.hasOthers();
      // A stream keeps the token that it began with, which may since have been rotated out.
      case UNAUTHENTICATED -> firstToken != null && settings.token.hasChangedFrom(firstToken);
      default -> false;
    };
  }

  /** Retires the route when the server or a proxy says that the connection takes no new calls. */
  void retireWhenDisconnected() {
    channel.notifyWhenStateChanged(ConnectivityState.READY, this::retire);
  }

  boolean isRetired() {
    return isRetired;
  }

  boolean isWaitedFor() {
    return calls.stream().anyMatch(call -> call.wouldMove.getAsBoolean());
  }

  void retire() {
    isRetired = true;
  }

  void abandon() {
    isAbandoned = true;
    // On the loop, no lane is between seeing that the route is good and sending on it.
    engine.onLoop(() -> calls.forEach(TrackedCall::cutIfAbandoned));
  }

  /** Closes the connection once the calls on it have ended. */
  void close() {
    retire();
    engine.removeCloser(closer);
    health.stop();
    channel.shutdown();
  }

  /** Closes a connection that has had no calls, even in the middle of its handshake. */
  void discard() {
    close();
    channel.shutdownNow();
  }

  private final class TrackedCall<Q, R> extends SimpleForwardingClientCall<Q, R> {
    private final BooleanSupplier wouldMove;
    private volatile boolean isCut;

    TrackedCall(ClientCall<Q, R> call, BooleanSupplier wouldMove) {
      super(call);
      this.wouldMove = wouldMove;
    }

    @Override
    public void start(Listener<R> listener, Metadata headers) {
      if (settings.token != null && !headers.containsKey(AUTHORIZATION)) {
        headers.put(AUTHORIZATION, "Bearer " + settings.token.secret());
      }
      // The client must know of every try, to say whether a call is in doubt.
      headers.put(ENVOY_RETRIES, "0");
      // Under the lock, because a call that is cut before it starts throws.
      synchronized (this) {
        calls.add(this);
        super.start(untracking(listener), headers);
      }
      cutIfAbandoned();
    }

    // A ClientCall is not thread-safe, and the loop may cut it while its owner uses it.
    @Override
    public synchronized void sendMessage(Q message) {
      if (!isCut) {
        super.sendMessage(message);
      }
    }

    @Override
    public synchronized void halfClose() {
      if (!isCut) {
        super.halfClose();
      }
    }

    synchronized void cutIfAbandoned() {
      if (isAbandoned && wouldMove.getAsBoolean()) {
        isCut = true;
        cancel("a better replica was found", null);
      }
    }

    private Listener<R> untracking(Listener<R> listener) {
      return new SimpleForwardingClientCallListener<>(listener) {
        @Override
        public void onClose(Status status, Metadata trailers) {
          calls.remove(TrackedCall.this);
          boolean hasMoved = isCut && status.getCode() == Status.Code.CANCELLED;
          Status moved = Status.UNAVAILABLE.withDescription("the replica is silent or not ready");
          super.onClose(hasMoved ? moved : status, trailers);
        }
      };
    }
  }
}
