package bloomsmith;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** One call's own deadline, and the ways to wait that heed it and interruption. */
final class CallLimit {
  static final CallLimit NONE = new CallLimit(null);

  /** Null if there is no deadline. */
  private final Duration length;

  private final long start;

  private CallLimit(Duration length) {
    this.length = length;
    start = length == null ? 0 : System.nanoTime();
  }

  /** Starts the clock. A null length means no deadline. */
  static CallLimit after(Duration length) {
    return length == null ? NONE : new CallLimit(length);
  }

  long nanosLeft() {
    return length == null ? Long.MAX_VALUE : length.toNanos() - (System.nanoTime() - start);
  }

  BloomsmithException expired() {
    String message = "the call's deadline of " + length.toMillis() + "ms has passed";
    return new BloomsmithException(ErrorKind.TIMEOUT, message, true);
  }

  /** Throws if the call should not go on. */
  void check() {
    if (Thread.currentThread().isInterrupted()) {
      throw BloomsmithException.interrupted();
    }
    if (nanosLeft() <= 0) {
      throw expired();
    }
  }

  <T> T await(Future<T> future) {
    try {
      return length == null ? future.get() : future.get(nanosLeft(), TimeUnit.NANOSECONDS);
    } catch (ExecutionException failure) {
      throw BloomsmithException.from(failure);
    } catch (InterruptedException interruption) {
      throw BloomsmithException.interrupted();
    } catch (TimeoutException late) {
      throw expired();
    }
  }

  /** Waits for at most {@code nanos}, and returns whether the future is done. */
  boolean awaitFor(Future<?> future, long nanos) {
    try {
      future.get(Math.min(nanos, nanosLeft()), TimeUnit.NANOSECONDS);
    } catch (InterruptedException interruption) {
      throw BloomsmithException.interrupted();
    } catch (ExecutionException | TimeoutException noResult) {
      check();
    }
    return future.isDone();
  }

  void sleep(long millis) {
    awaitFor(new CompletableFuture<>(), TimeUnit.MILLISECONDS.toNanos(millis));
  }
}
