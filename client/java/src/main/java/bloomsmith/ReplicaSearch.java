package bloomsmith;

import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * One search for a replica: a healthy one if there is any, or else any that answers.
 *
 * <p>A client stays with the cluster that it first found, since any other server would answer
 * "absent" for that cluster's keys. It moves only if most of its addresses have gone to one other.
 */
final class ReplicaSearch {
  private static final long STEP_MILLIS = 25;

  /** Without a head start for each candidate, all clients would pick the nearest replica. */
  private static final long HEAD_START_MILLIS = 100;

  /**
   * How long silent candidates are waited for, before an unhealthy one is taken or all are tried
   * again: behind a load balancer a second connection may reach another replica. It then doubles.
   */
  private static final long FIRST_ROUND_MILLIS = 500;

  private final Engine engine;
  private final Settings settings;
  private final Consistency consistency;
  private final Candidate avoid;

  /** What other threads have found, to be run on the searching one. */
  private final BlockingQueue<Runnable> events = new LinkedBlockingQueue<>();

  /** The last is tried next. */
  private final List<Candidate> untried = new ArrayList<>();

  private final List<Route> opened = new ArrayList<>();
  private final Map<String, List<Route>> otherClusters = new HashMap<>();

  /** What is wrong so far with each address or candidate. */
  private final Map<String, BloomsmithException> causes = new TreeMap<>();

  private int lookups;
  private int probes;
  private long millisSinceProbe;

  /** The healthy replica, or until there is one the first unhealthy one. */
  private Route best;

  /** Prepares a search that tries {@code avoid}, which may be null, last. */
  ReplicaSearch(Engine engine, Consistency consistency, Candidate avoid) {
    this.engine = engine;
    this.settings = engine.settings;
    this.consistency = consistency;
    this.avoid = avoid;
  }

  Route find() throws InterruptedException {
    try {
      run();
      Route found = choose();
      opened.remove(found);
      if (found.health.isHealthy() || found.health.cluster() != null) {
        engine.cluster = found.health.cluster();
      }
      return found;
    } finally {
      opened.forEach(Route::discard);
    }
  }

  private void run() throws InterruptedException {
    lookUp();
    long round = FIRST_ROUND_MILLIS;
    long millisLeft = settings.timeout.toMillis();
    while (millisLeft > 0 && !isOver()) {
      Runnable event = events.poll(STEP_MILLIS, TimeUnit.MILLISECONDS);
      if (event != null) {
        event.run();
        continue;
      }
      engine.awaitLoop();
      millisLeft -= STEP_MILLIS;
      millisSinceProbe += STEP_MILLIS;
      if (!untried.isEmpty() && millisSinceProbe >= HEAD_START_MILLIS) {
        probeNext();
      } else if (millisSinceProbe >= round) {
        if (best != null || !otherClusters.isEmpty()) {
          return;
        }
        if (settings.retries > 0) {
          lookUp();
        }
        round *= 2;
        millisSinceProbe = 0;
      }
    }
  }

  private boolean isOver() {
    boolean hasHealthy = best != null && best.health.isHealthy();
    return hasHealthy || (lookups == 0 && probes == 0 && untried.isEmpty());
  }

  private Route choose() {
    for (List<Route> servers : otherClusters.values()) {
      // A slow server answers the probe of each round, and counts once.
      long count = servers.stream().map(route -> route.replica).distinct().count();
      // Every candidate has a cause, tried or not, so this is more than half of them.
      if (2 * count > causes.size()) {
        return Collections.max(servers, Comparator.comparing(it -> it.health.isHealthy()));
      }
    }
    if (best != null) {
      return best;
    }
    var kinds = causes.values().stream().map(BloomsmithException::kind).collect(Collectors.toSet());
    ErrorKind kind = kinds.size() == 1 ? kinds.iterator().next() : ErrorKind.UNAVAILABLE;
    List<String> messages = causes.values().stream().map(Throwable::getMessage).toList();
    throw new BloomsmithException(
        kinds.contains(ErrorKind.TIMEOUT) ? ErrorKind.TIMEOUT : kind, String.join("; ", messages));
  }

  private void lookUp() {
    for (Address address : settings.addresses) {
      causes.put(address.toString(), BloomsmithException.noAnswer(address, settings.timeout));
      lookups++;
      engine.onWorker(() -> resolve(address));
    }
  }

  private void resolve(Address address) {
    try {
      List<Candidate> candidates = address.resolve(settings.addresses.size() == 1);
      events.add(() -> onResolved(address, candidates));
    } catch (UnknownHostException error) {
      String message = "cannot resolve " + address + ": " + error.getMessage();
      events.add(() -> causes.put(address.toString(), unavailable(message)));
    }
    events.add(this::onLookupEnded);
  }

  private void onResolved(Address address, List<Candidate> candidates) {
    causes.remove(address.toString());
    for (Candidate candidate : candidates) {
      String name = candidate.toString();
      causes.putIfAbsent(name, BloomsmithException.noAnswer(name, settings.timeout));
    }
    untried.addAll(candidates);
    Collections.shuffle(untried);
    untried.sort(Comparator.comparing(candidate -> !candidate.equals(avoid)));
  }

  private void onLookupEnded() {
    if (--lookups == 0) {
      probeNext();
    }
  }

  private void probeNext() {
    if (untried.isEmpty()) {
      return;
    }
    Candidate candidate = untried.remove(untried.size() - 1);
    millisSinceProbe = 0;
    try {
      var route = new Route(engine, candidate, consistency);
      opened.add(route);
      probes++;
      route.health.probed.whenComplete((done, error) -> events.add(() -> onProbed(route, error)));
    } catch (BloomsmithException error) {
      causes.put(candidate.toString(), error);
      probeNext();
    }
  }

  private void onProbed(Route route, Throwable error) {
    probes--;
    String name = route.replica.toString();
    if (error != null) {
      causes.put(name, BloomsmithException.from(error));
    } else if (isOfOtherCluster(route.health)) {
      String message = name + " is not of the cluster that this client has been using";
      causes.put(name, unavailable(message));
      otherClusters.computeIfAbsent(route.health.cluster(), id -> new ArrayList<>()).add(route);
    } else if (best == null || route.health.isHealthy()) {
      best = route;
    }
    if (!isOver()) {
      probeNext();
    }
  }

  private boolean isOfOtherCluster(Health health) {
    boolean isJoining = health.cluster() == null && !health.isHealthy();
    String known = engine.cluster;
    return known != null && !known.equals(health.cluster()) && !isJoining;
  }

  private static BloomsmithException unavailable(String message) {
    return new BloomsmithException(ErrorKind.UNAVAILABLE, message);
  }
}
