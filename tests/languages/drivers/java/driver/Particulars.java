package driver;

import bloomsmith.Added;
import bloomsmith.Answered;
import bloomsmith.BloomsmithException;
import bloomsmith.Client;
import bloomsmith.ErrorKind;
import bloomsmith.Filter;
import bloomsmith.Key;
import bloomsmith.Spec;
import bloomsmith.v1.ClusterServiceGrpc;
import bloomsmith.v1.FilterSpec;
import bloomsmith.v1.GetStatusRequest;
import bloomsmith.v1.WhenFull;
import java.math.BigInteger;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Tests of what only Java has, which test_java.py runs on a server of its own. */
public final class Particulars {
  private final Client client = Client.connect();
  private final Filter filter = client.create("f", Spec.capacity(100_000).fpRate(1e-12));
  private final String serverPid;

  private Particulars(String serverPid) {
    this.serverPid = serverPid;
  }

  /** Takes the server's process id, in order to freeze it. */
  public static void main(String[] args) throws Exception {
    var tests = new Particulars(args[0]);
    tests.badKeysAreRefused();
    tests.boxedIntegersAreEqual();
    tests.largeAsyncCallsAnswerInOrder();
    tests.noKeyWaitsForLaterOnes();
    tests.failureOfTheSourceFollowsItsAnswers();
    tests.overCapacityIsReported();
    tests.stubsWork();
    tests.blockedCallbackStallsNoCall();
    tests.interruptionFailsOnlyItsCall();
    tests.closeFailsEveryCall();
    System.out.println("passed");
  }

  private void badKeysAreRefused() {
    String loneSurrogate = "🌸".substring(0, 1);
    BigInteger tooLarge = BigInteger.ONE.shiftLeft(64);
    for (Object key : Arrays.asList(loneSurrogate, null, 1.0, 'c', tooLarge)) {
      fails(ErrorKind.INVALID_REQUEST, () -> filter.addAll(Arrays.asList(key)));
      fails(ErrorKind.INVALID_REQUEST, () -> Key.of("a", key));
    }
    fails(ErrorKind.INVALID_REQUEST, filter.addAsync(loneSurrogate)::join);
    fails(ErrorKind.INVALID_NAME, () -> client.filter(loneSurrogate));
    equal(false, filter.contains("?"));

    // The batches before a bad key are added, and the caller gets no answer for them.
    var keys = new ArrayList<Object>(Collections.nCopies(10_000, "early"));
    keys.add(1.0);
    equal(true, fails(ErrorKind.INVALID_REQUEST, () -> filter.addAll(keys)).isUncertain());
    equal(true, fails(ErrorKind.INVALID_REQUEST, () -> filter.bulkAdd(keys)).isUncertain());
  }

  private void boxedIntegersAreEqual() {
    Filter integers = client.create("integers", Spec.capacity(1000).int64Keys());
    equal(Added.NEW, integers.add(-1));
    List<Object> same = List.of(-1, -1L, (short) -1, (byte) -1, BigInteger.valueOf(-1));
    equal(Collections.nCopies(5, true), integers.containsAll(same));
  }

  private void largeAsyncCallsAnswerInOrder() {
    List<String> keys = LongStream.range(0, 10_000).mapToObj(n -> "n" + n % 9000).toList();
    List<Added> added = filter.addAllAsync(keys).join();
    equal(List.of(8999, 9000), List.of(added.lastIndexOf(Added.NEW), added.indexOf(Added.SEEN)));
    equal(List.of(true, false), filter.containsAllAsync(List.of("n1", "n9000")).join());
    fails(ErrorKind.FILTER_NOT_FOUND, client.filter("none").containsAllAsync(keys)::join);
  }

  private void noKeyWaitsForLaterOnes() {
    Stream<String> stuck = Stream.iterate("a", key -> key.equals("a") ? "b" : hang());
    try (var answers = filter.addStream(stuck)) {
      var expected = List.of(new Answered<>("a", Added.NEW), new Answered<>("b", Added.NEW));
      equal(expected, answers.limit(2).toList());
    }
    // Its iterator would read the whole inner stream first.
    Stream<String> endless = Stream.of("a").flatMap(key -> Stream.generate(() -> key));
    try (var answers = filter.containsStream(endless)) {
      equal(new Answered<>("a", true), answers.findFirst().orElseThrow());
    }
    var limited = filter.withDeadline(Duration.ofMillis(50));
    fails(ErrorKind.TIMEOUT, limited.addStream(Stream.generate(() -> hang()))::toList);
  }

  private void failureOfTheSourceFollowsItsAnswers() {
    var answers = filter.containsStream(Stream.of("1", "x").map(Long::valueOf).map(n -> "n" + n));
    var iterator = answers.iterator();
    equal(new Answered<>("n1", true), iterator.next());
    equal(NumberFormatException.class, thrownBy(iterator::next).getClass());
  }

  private void overCapacityIsReported() {
    var spec = FilterSpec.newBuilder().setCapacity(100).setWhenFull(WhenFull.WHEN_FULL_DEGRADE);
    Filter small = client.create("small", Spec.from(spec.build()));
    small.bulkAdd(LongStream.range(0, 5000).mapToObj(Long::toString));
    equal(true, small.overCapacity().orElseThrow() > 0.01);
    small.clear();
    equal(true, small.overCapacity().isEmpty());
  }

  private void stubsWork() {
    var cluster = ClusterServiceGrpc.newBlockingStub(client.channel());
    boolean isReady = cluster.getStatus(GetStatusRequest.getDefaultInstance()).getReady();
    equal(true, isReady);
  }

  private void blockedCallbackStallsNoCall() throws Exception {
    var entered = new CompletableFuture<Void>();
    var released = new CompletableFuture<Void>();
    signalServer("STOP");
    filter.containsAsync("a").thenRun(() -> entered.complete(null)).thenRun(released::join);
    signalServer("CONT");
    entered.join();
    equal(true, filter.contains("a"));
    released.complete(null);
  }

  private void interruptionFailsOnlyItsCall() throws Exception {
    signalServer("STOP");
    final CompletableFuture<Boolean> other = filter.containsAsync("a");
    Executor soon = CompletableFuture.delayedExecutor(100, TimeUnit.MILLISECONDS);
    for (Runnable call : List.<Runnable>of(() -> filter.contains("a"), filter::info)) {
      soon.execute(Thread.currentThread()::interrupt);
      fails(ErrorKind.CANCELLED, call);
      equal(true, Thread.interrupted());
    }
    signalServer("CONT");
    equal(true, other.join());
  }

  private void closeFailsEveryCall() throws Exception {
    signalServer("STOP");
    CompletableFuture<Added> waiting = filter.addAsync("late");
    CompletableFuture.delayedExecutor(100, TimeUnit.MILLISECONDS).execute(client::close);
    fails(ErrorKind.CLOSED, filter::info);
    fails(ErrorKind.CLOSED, waiting::join);
    client.close();
    fails(ErrorKind.CLOSED, () -> filter.add("a"));
    fails(ErrorKind.CLOSED, () -> filter.addStream(List.of("a")));
    fails(ErrorKind.CLOSED, client::list);
  }

  private void signalServer(String signal) throws Exception {
    equal(0, new ProcessBuilder("sh", "-c", "kill -" + signal + " " + serverPid).start().waitFor());
  }

  private static String hang() {
    try {
      return new CompletableFuture<String>().get();
    } catch (InterruptedException | ExecutionException ended) {
      throw new IllegalStateException(ended);
    }
  }

  static BloomsmithException fails(ErrorKind kind, Runnable call) {
    var error = (BloomsmithException) thrownBy(call);
    equal(kind, error.kind());
    return error;
  }

  private static Throwable thrownBy(Runnable call) {
    try {
      call.run();
    } catch (RuntimeException error) {
      return error instanceof CompletionException ? error.getCause() : error;
    }
    throw new AssertionError("the call succeeded");
  }

  static void equal(Object expected, Object actual) {
    if (!expected.equals(actual)) {
      throw new AssertionError("expected " + expected + ", got " + actual);
    }
  }
}
