package bloomsmith;

import io.grpc.netty.shaded.io.netty.channel.EventLoop;
import io.grpc.netty.shaded.io.netty.channel.MultiThreadIoEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.nio.NioIoHandler;
import io.grpc.netty.shaded.io.netty.util.concurrent.DefaultThreadFactory;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * A client's threads, and all else that its connections share.
 *
 * <p>One thread, the loop, does all I/O and runs the lanes, so a call changes threads only on its
 * way there and back. It never blocks and never runs a user's code.
 */
final class Engine {
  /** Runs users' callbacks. Its threads are daemons, and end when idle. */
  static final Executor CALLBACKS =
      new ForkJoinPool(
          Math.max(4, Runtime.getRuntime().availableProcessors()),
          ForkJoinPool.defaultForkJoinWorkerThreadFactory,
          null,
          true);

  final Settings settings;
  final EventLoop loop =
      new MultiThreadIoEventLoopGroup(1, daemons("bloomsmith-loop"), NioIoHandler.newFactory())
          .next();

  /** The id of the cluster that the client uses, or null if it has met none. */
  volatile String cluster;

  private final ExecutorService workers =
      Executors.newCachedThreadPool(daemons("bloomsmith-worker"));
  private final Set<Runnable> closers = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean isClosed = new AtomicBoolean();

  Engine(Settings settings) {
    this.settings = settings;
  }

  /** Once the client is closed, this drops the task. */
  void onLoop(Runnable task) {
    try {
      loop.execute(task);
    } catch (RejectedExecutionException closed) {
      // The closers have failed every call.
    }
  }

  /** Runs a task that may block. Closing the client interrupts it. */
  Future<?> onWorker(Runnable task) {
    try {
      return workers.submit(task);
    } catch (RejectedExecutionException closed) {
      throw BloomsmithException.closed();
    }
  }

  /** Waits for the loop, so that the time for which it is held up is not blamed on a server. */
  void awaitLoop() throws InterruptedException {
    try {
      loop.submit(() -> {}).await();
    } catch (RejectedExecutionException closed) {
      throw BloomsmithException.closed();
    }
  }

  /** Has the loop run {@code closer} when the client closes, unless it is closed already. */
  void addCloser(Runnable closer) {
    closers.add(closer);
  }

  void removeCloser(Runnable closer) {
    closers.remove(closer);
  }

  boolean isClosed() {
    return isClosed.get();
  }

  void close() {
    if (!isClosed.getAndSet(true)) {
      loop.execute(() -> closers.forEach(Runnable::run));
      workers.shutdownNow();
      // The quiet period lets streams end in order, or the server would count them as cancelled.
      loop.parent().shutdownGracefully(200, 1000, TimeUnit.MILLISECONDS);
    }
  }

  private static ThreadFactory daemons(String name) {
    return new DefaultThreadFactory(name, true);
  }
}
