package bloomsmith;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** The way to the servers at one consistency. It leads to one replica at a time, over a route. */
final class Connection {
  /** Bounds a client's new connections when many calls are refused, each at its own time. */
  private static final long NANOS_BETWEEN_DIALS = TimeUnit.MILLISECONDS.toNanos(20);

  final Engine engine;
  final Consistency consistency;

  /** All calls that need a route wait for the same dial. Null before the first. */
  private CompletableFuture<Route> latest;

  private long lastDial = System.nanoTime() - NANOS_BETWEEN_DIALS;

  Connection(Engine engine, Consistency consistency) {
    this.engine = engine;
    this.consistency = consistency;
  }

  /** Returns the route for a new call. If there is none, the replicas are tried once. */
  synchronized CompletableFuture<Route> route() {
    if (engine.isClosed()) {
      return CompletableFuture.failedFuture(BloomsmithException.closed());
    }
    if (latest == null || (latest.isDone() && liveRoute() == null)) {
      Route failed = latestRoute();
      latest = dial(failed == null ? null : failed.replica);
    }
    return latest;
  }

  /** Sends new calls to {@code route}, unless they already have one. */
  synchronized void offer(Route route) {
    if (liveRoute() != null) {
      route.discard();
      return;
    }
    monitor(route);
    if (latest == null || !latest.complete(route)) {
      latest = CompletableFuture.completedFuture(route);
    }
  }

  /** Returns the error of a call that ran out of time, and sends later calls elsewhere. */
  synchronized BloomsmithException timeOut(BloomsmithException lastError) {
    Route route = liveRoute();
    if (route != null) {
      route.retire();
    }
    var error = BloomsmithException.noAnswer(addresses(), engine.settings.timeout);
    return lastError == null ? error : error.withHint("Before that, " + lastError.getMessage());
  }

  String addresses() {
    return String.join(",", engine.settings.addresses.stream().map(Address::toString).toList());
  }

  private Route latestRoute() {
    return latest == null || latest.isCompletedExceptionally() ? null : latest.getNow(null);
  }

  private Route liveRoute() {
    Route route = latestRoute();
    return route == null || route.isRetired() ? null : route;
  }

  /** A worker dials, so that a caller who stops waiting does not stall the others. */
  private CompletableFuture<Route> dial(Candidate avoid) {
    var dial = new CompletableFuture<Route>();
    long pause = Math.max(0, lastDial + NANOS_BETWEEN_DIALS - System.nanoTime());
    lastDial = System.nanoTime() + pause;
    try {
      engine.onWorker(() -> search(dial, pause, avoid));
    } catch (BloomsmithException closed) {
      dial.completeExceptionally(closed);
    }
    return dial;
  }

  private void search(CompletableFuture<Route> dial, long pauseNanos, Candidate avoid) {
    try {
      TimeUnit.NANOSECONDS.sleep(pauseNanos);
      finish(dial, new ReplicaSearch(engine, consistency, avoid).find());
    } catch (InterruptedException closed) {
      fail(dial, BloomsmithException.closed());
    } catch (RuntimeException | Error error) {
      fail(dial, error);
    }
  }

  private synchronized void finish(CompletableFuture<Route> dial, Route route) {
    if (dial.isDone()) {
      route.discard();
    } else {
      monitor(route);
      dial.complete(route);
    }
  }

  private synchronized void fail(CompletableFuture<Route> dial, Throwable error) {
    dial.completeExceptionally(error);
  }

  private void monitor(Route route) {
    route.retireWhenDisconnected();
    engine.onWorker(new Monitor(this, route));
  }
}
