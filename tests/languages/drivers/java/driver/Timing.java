package driver;

import bloomsmith.Added;
import bloomsmith.Client;
import bloomsmith.Filter;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;

/** Times SIDE WORK CALLERS ADDR NAME KEYS_FILE, and prints KEYS YES SECONDS. */
public final class Timing {
  private static final long WARM_UP_NANOS = TimeUnit.SECONDS.toNanos(5);

  /** Times all but the first quarter of the keys, which warms the JVM up. */
  public static void main(String[] args) throws IOException, InterruptedException {
    boolean isAdd = args[1].equals("add");
    ToIntFunction<List<String>> work;
    if (args[2].equals("bulk")) {
      work =
          args[0].equals("redis")
              ? RedisCalls.bulk(args[3], args[4], isAdd)
              : bulk(Client.connect(args[3]).filter(args[4]), isAdd);
    } else {
      int callers = Integer.parseInt(args[2]);
      Predicate<String> call =
          args[0].equals("redis")
              ? RedisCalls.oneKey(args[3], args[4], isAdd, callers)
              : oneKey(Client.connect(args[3]).filter(args[4]), isAdd);
      work = keys -> inThreads(callers, call, keys);
    }

    List<String> keys = Files.readAllLines(Path.of(args[5]));
    List<String> timed = keys.subList(keys.size() / 4, keys.size());
    // Otherwise the first collection would copy the keys on the clock.
    System.gc();
    warmUp(() -> work.applyAsInt(keys.subList(0, keys.size() / 4)));
    long start = System.nanoTime();
    int yes = work.applyAsInt(timed);
    System.out.println(timed.size() + " " + yes + " " + (System.nanoTime() - start) / 1e9);
  }

  static int countOf(Object yes, List<?> answers) {
    return Collections.frequency(answers, yes);
  }

  /** On one core the compiler takes seconds from the work, so this repeats and then waits. */
  private static void warmUp(Runnable work) throws InterruptedException {
    long start = System.nanoTime();
    do {
      work.run();
    } while (System.nanoTime() - start < WARM_UP_NANOS);
    var compiler = ManagementFactory.getCompilationMXBean();
    for (long millis = -1; millis != compiler.getTotalCompilationTime(); Thread.sleep(300)) {
      millis = compiler.getTotalCompilationTime();
    }
  }

  private static ToIntFunction<List<String>> bulk(Filter filter, boolean isAdd) {
    return isAdd
        ? keys -> countOf(Added.NEW, filter.addAll(keys))
        : keys -> countOf(true, filter.containsAll(keys));
  }

  private static Predicate<String> oneKey(Filter filter, boolean isAdd) {
    return isAdd ? key -> filter.add(key) == Added.NEW : filter::contains;
  }

  private static int inThreads(int callers, Predicate<String> call, List<String> keys) {
    var next = new AtomicInteger();
    Supplier<Integer> caller =
        () -> {
          int yes = 0;
          for (int at; (at = next.getAndIncrement()) < keys.size(); ) {
            yes += call.test(keys.get(at)) ? 1 : 0;
          }
          return yes;
        };
    Executor ownThread = task -> new Thread(task).start();
    var running = Stream.generate(() -> CompletableFuture.supplyAsync(caller, ownThread));
    return running.limit(callers).toList().stream().mapToInt(CompletableFuture::join).sum();
  }
}
