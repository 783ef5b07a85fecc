package bloomsmith;

/**
 * Leaves a replica that is unhealthy or silent, and closes a route that is no longer used.
 *
 * <p>A replica is left only once another connection has been found healthy. So a lone server keeps
 * the whole timeout, and when all replicas are slow nobody moves.
 */
final class Monitor implements Runnable {
  /** It takes up to two ticks to notice silence, three to be sure and one to compare. */
  private static final long TICK_MILLIS = 150;

  private static final int TICKS_TO_ANSWER = 3;

  private final Connection connection;
  private final Route route;
  private int failedSearches;

  Monitor(Connection connection, Route route) {
    this.connection = connection;
    this.route = route;
  }

  @Override
  public void run() {
    try {
      while (!route.isRetired() || route.isWaitedFor()) {
        if (!route.health.isHealthy() || isSilent()) {
          tryToLeave();
        }
      }
      // A call may have been given the route just before it was retired.
      tick();
    } catch (InterruptedException clientClosed) {
      Thread.currentThread().interrupt();
    } finally {
      route.close();
    }
  }

  private void tryToLeave() throws InterruptedException {
    long before = route.socket.reads();
    Route other = findHealthy();
    // The other may be this very server, back from a pause. Then it answers here too.
    tick();
    if (route.socket.reads() != before && route.health.isHealthy()) {
      failedSearches = 0;
      if (other != null) {
        other.discard();
      }
    } else if (other != null) {
      // In this order, so that the calls that are cut off find the new route ready.
      route.retire();
      connection.offer(other);
      route.abandon();
      tick();
    } else {
      Thread.sleep(Settings.backoffMillis(++failedSearches));
      awaitUse();
    }
  }

  /** Returns null if there is none. */
  private Route findHealthy() throws InterruptedException {
    try {
      var search = new ReplicaSearch(connection.engine, connection.consistency, route.replica);
      Route found = search.find();
      if (found.health.isHealthy()) {
        return found;
      }
      found.discard();
      return null;
    } catch (BloomsmithException noneAnswers) {
      return null;
    }
  }

  /** An idle client leaves the replicas in peace. */
  private void awaitUse() throws InterruptedException {
    boolean isIdle = true;
    while (isIdle && !route.isRetired() && !route.isWaitedFor()) {
      isIdle = isQuietFor(1);
    }
  }

  /** Returns whether a call waits and the replica sends nothing, even when asked. */
  private boolean isSilent() throws InterruptedException {
    if (!isQuietFor(1) || !route.isWaitedFor()) {
      return false;
    }
    long before = route.socket.reads();
    route.health.ping();
    return isQuietFor(TICKS_TO_ANSWER) && route.socket.reads() == before;
  }

  private boolean isQuietFor(int ticks) throws InterruptedException {
    long before = route.socket.reads();
    for (int i = 0; i < ticks && route.socket.reads() == before; i++) {
      tick();
    }
    return route.socket.reads() == before;
  }

  private void tick() throws InterruptedException {
    Thread.sleep(TICK_MILLIS);
    connection.engine.awaitLoop();
  }
}
