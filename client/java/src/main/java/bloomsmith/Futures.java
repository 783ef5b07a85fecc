package bloomsmith;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;

/** Hands the loop's results to users. */
final class Futures {
  private Futures() {}

  /**
   * Returns a future whose callbacks never run on the loop. However it ends, by cancellation and
   * by the deadline too, {@code release} runs.
   */
  static <T, U> CompletableFuture<U> forUser(
      CompletableFuture<T> source, Function<T, U> convert, CallLimit limit, Runnable release) {
    var bounded = source;
    if (limit != CallLimit.NONE) {
      bounded = source.copy().orTimeout(limit.nanosLeft(), TimeUnit.NANOSECONDS);
    }
    var result = new CompletableFuture<U>();
    bounded.whenCompleteAsync(
        (value, error) -> {
          if (error == null) {
            result.complete(convert.apply(value));
          } else if (!result.isDone()) {
            boolean isLate = error instanceof TimeoutException;
            result.completeExceptionally(
                isLate ? limit.expired() : BloomsmithException.from(error));
          }
        },
        Engine.CALLBACKS);
    result.whenComplete((value, error) -> release.run());
    return result;
  }
}
