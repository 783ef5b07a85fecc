package driver;

import bloomsmith.Added;
import bloomsmith.BloomsmithException;
import bloomsmith.Filter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Callers that add new keys and query them, until they are stopped. */
final class Load {
  private final Filter filter;
  private final List<CompletableFuture<Void>> callers = new ArrayList<>();
  private final Queue<String> failures = new ConcurrentLinkedQueue<>();
  private final AtomicLong rounds = new AtomicLong();
  private final AtomicLong longestNanos = new AtomicLong();
  private volatile boolean isStopped;

  Load(Filter filter, String prefix, long count) {
    this.filter = filter;
    for (int caller = 0; caller < count; caller++) {
      String own = prefix + "-" + caller + "-";
      callers.add(CompletableFuture.runAsync(() -> repeat(own), Load::startDaemon));
    }
  }

  Map<String, Object> stop() {
    isStopped = true;
    callers.forEach(CompletableFuture::join);
    long longest = TimeUnit.NANOSECONDS.toMillis(longestNanos.get());
    return Map.of("rounds", rounds.get(), "failures", List.copyOf(failures), "longest_ms", longest);
  }

  private static void startDaemon(Runnable task) {
    var thread = new Thread(task);
    thread.setDaemon(true);
    thread.start();
  }

  private void repeat(String prefix) {
    for (long round = 0; !isStopped; round++) {
      String key = prefix + round;
      check(() -> filter.add(key) != Added.SEEN, key + " was seen");
      check(() -> filter.contains(key), key + " is absent");
      rounds.incrementAndGet();
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));
    }
  }

  private void check(BooleanSupplier call, String complaint) {
    long start = System.nanoTime();
    try {
      if (!call.getAsBoolean()) {
        failures.add(complaint);
      }
    } catch (BloomsmithException error) {
      failures.add(error.kind() + ": " + error.getMessage());
    }
    longestNanos.accumulateAndGet(System.nanoTime() - start, Math::max);
  }
}
