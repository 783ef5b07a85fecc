package bloomsmith;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;

/**
 * Carries batches over one stream, matches replies to them, and sends again what got none.
 *
 * <p>Small calls share a lane, and each fails alone. A large call has a private one, so that it
 * cannot hold up the small ones. There the batches keep their order, and the first failure ends
 * them all. Any thread may submit and close; all else runs on the loop.
 */
final class Lane {
  /** How many messages may await their replies: enough to keep a server busy while it syncs. */
  private static final int MAX_IN_FLIGHT = 64;

  /** Each try of a call that is set aside takes a stream. Further ones get no retry. */
  private static final int MAX_RETRYING_ASIDE = 1024;

  private final Connection connection;
  private final Engine engine;
  private final Op<?, ?, ?> op;
  private final boolean isPrivate;
  private final int retries;
  private final AtomicInteger asideCount = new AtomicInteger();
  private final Runnable closer = () -> stop(BloomsmithException.closed());

  private final Queue<Call> inbox = new ConcurrentLinkedQueue<>();
  private final AtomicBoolean isInboxDue = new AtomicBoolean();
  private final Deque<Call> waiting = new ArrayDeque<>();
  private final Deque<Group> inFlight = new ArrayDeque<>();

  /** A refusal costs all that was sent behind it, so this then starts from one and grows. */
  private int inFlightLimit = MAX_IN_FLIGHT;

  // Ticks lead to a call's timeout, and broken streams use up its retries. Both count from its
  // arrival or the latest reply, whichever is later, so a long queue that moves is never cut.
  private long ticks;
  private long breaks;
  private long ticksAtReply;
  private long breaksAtReply;

  // Each is null while there is none.
  private Link<?, ?> link;
  private Future<?> ticker;
  private BloomsmithException lastBreak;
  private BloomsmithException stopReason;

  private volatile boolean wouldMove;

  Lane(Connection connection, Op<?, ?, ?> op, boolean isPrivate) {
    this(connection, op, isPrivate, connection.engine.settings.retries);
  }

  private Lane(Connection connection, Op<?, ?, ?> op, boolean isPrivate, int retries) {
    this.retries = retries;
    this.connection = connection;
    this.engine = connection.engine;
    this.op = op;
    this.isPrivate = isPrivate;
    engine.addCloser(closer);
  }

  Call submit(Target target, KeyBatch batch) {
    return submit(new Call(target, batch));
  }

  private Call submit(Call call) {
    inbox.add(call);
    if (engine.isClosed()) {
      boolean isUnsent = inbox.remove(call);
      call.completeExceptionally(BloomsmithException.closed().withUncertainty(!isUnsent));
    } else if (!isInboxDue.get() && !isInboxDue.getAndSet(true)) {
      engine.onLoop(this::onInbox);
    }
    return call;
  }

  /** Fails the calls that have no reply yet, and ends the stream. */
  void close() {
    engine.onLoop(() -> stop(new BloomsmithException(ErrorKind.CLOSED, "the call was closed")));
  }

  /** Returns whether a call waits, and has a retry left with which to go to another replica. */
  boolean wouldMove() {
    return wouldMove;
  }

  private void onInbox() {
    isInboxDue.set(false);
    takeInbox();
    send();
  }

  private void takeInbox() {
    for (Call call; (call = inbox.poll()) != null; ) {
      call.sinceTicks = ticks;
      call.sinceBreaks = breaks;
      waiting.add(call);
    }
  }

  /** Sends what can be sent, and opens or drops the stream as needed. Every event ends here. */
  void send() {
    if (stopReason != null) {
      failWaiting(stopReason, call -> true);
      return;
    }
    if (link != null && link.isOpen() && !link.isRetired()) {
      sendOnOpenLink();
    }
    // A retired link is left only once all is answered. That leaves no add in doubt.
    if (link != null && link.isRetired() && inFlight.isEmpty()) {
      dropLink();
    }
    Call oldest = oldest();
    if (link == null && oldest != null) {
      openLink(breaksOf(oldest));
    }
    wouldMove = oldest != null && breaksOf(oldest) < retries;
    if (ticker == null && link != null) {
      long nanos = engine.settings.tickNanos();
      ticker = engine.loop.schedule(this::onTick, nanos, TimeUnit.NANOSECONDS);
    }
  }

  private void sendOnOpenLink() {
    int freeMessages = inFlightLimit - inFlight.size();
    if (waiting.isEmpty() || freeMessages <= 0) {
      return;
    }
    List<Call> unsent = new ArrayList<>();
    for (Group group : Group.gather(waiting, freeMessages, isPrivate)) {
      if (link.trySend(group)) {
        inFlight.add(group);
      } else {
        unsent.addAll(group.calls);
      }
    }
    putFirst(unsent);
  }

  private void openLink(long failures) {
    link = new Link<>(this, connection, op);
    long pause = failures == 0 ? 0 : Settings.backoffMillis(failures);
    engine.loop.schedule(link::open, pause, TimeUnit.MILLISECONDS);
  }

  private void dropLink() {
    if (link != null) {
      link.drop(inFlight.isEmpty());
      link = null;
    }
  }

  void onReply(Reply reply) {
    if (inFlight.isEmpty() || !inFlight.peek().isAnsweredBy(reply)) {
      String message = "the server's reply does not have one answer for each key";
      onEnd(new Failure(new BloomsmithException(ErrorKind.UNEXPECTED, message, true)));
      return;
    }
    noteReply();
    inFlightLimit = Math.min(MAX_IN_FLIGHT, inFlightLimit + 1);
    inFlight.remove().answer(reply, op == Op.ADD);
    send();
  }

  void onEnd(Failure failure) {
    BloomsmithException error = failure.error();
    switch (error.kind()) {
      // The calls of a message agree on all that these depend on.
      case FILTER_NOT_FOUND, INVALID_NAME, WRONG_KEY_TYPE, DATA_LOSS, FORBIDDEN, TOO_MANY_FILTERS ->
          onRefusal(error, true);
      case INVALID_BATCH, INVALID_REQUEST, MESSAGE_TOO_LARGE, MEMORY_EXHAUSTED, OVER_CAP ->
          onRefusal(error, false);
      default -> {
        if (failure.lacksShard() && !isPrivate && !inFlight.isEmpty()) {
          setInFlightAside();
        } else {
          onBreak(failure);
        }
      }
    }
    send();
  }

  /**
   * Only some of these calls need the missing shard. Each goes on in a lane of its own, so that
   * those neither fail the others nor hold them up.
   */
  private void setInFlightAside() {
    noteReply();
    dropLink();
    for (Group group; (group = inFlight.poll()) != null; ) {
      for (Call call : group.calls) {
        carryAlone(call);
      }
    }
  }

  private void carryAlone(Call call) {
    boolean mayRetry = asideCount.incrementAndGet() <= MAX_RETRYING_ASIDE;
    var own = new Lane(connection, op, true, mayRetry ? retries : 0);
    own.submit(call);
    call.whenComplete(
        (reply, error) -> {
          asideCount.decrementAndGet();
          own.close();
        });
  }

  /** The stream failed as a whole, which is no fault of any one call. */
  private void onBreak(Failure failure) {
    lastBreak = failure.error();
    requeueInFlight(lastBreak.isUncertain());
    breaks++;
    boolean isTransient = failure.isTransient() || lastBreak.kind() == ErrorKind.TIMEOUT;
    int allowedBreaks = isTransient ? retries : 0;
    failWaiting(lastBreak, call -> breaksOf(call) > allowedBreaks);
  }

  /** The server refused the oldest message, and applied neither it nor those behind it. */
  private void onRefusal(BloomsmithException error, boolean isEveryCallAtFault) {
    noteReply();
    inFlightLimit = 1;
    Group refused = inFlight.peek();
    requeueInFlight(false);
    if (refused == null) {
      failWaiting(error, call -> true);
    } else if (isEveryCallAtFault || refused.calls.size() == 1) {
      refused.calls.forEach(call -> fail(call, error));
      waiting.removeIf(Call::isDone);
      Call first = refused.first();
      boolean lacksRoom =
          error.kind() == ErrorKind.MEMORY_EXHAUSTED || error.kind() == ErrorKind.OVER_CAP;
      if (first.mustGoAlone && lacksRoom) {
        // Each refusal costs a new stream, so trying them all would hold up every other filter.
        failWaiting(
            error,
            call ->
                call.mustGoAlone
                    && call.target.name.equals(first.target.name)
                    && call.batch.count() >= first.batch.count());
      }
    } else {
      // They are sent again one by one, so that only the call at fault fails.
      refused.calls.forEach(call -> call.mustGoAlone = true);
    }
  }

  private void onTick() {
    ticker = null;
    ticks++;
    waiting.removeIf(Call::isDone);
    Call oldest = oldest();
    if (oldest != null && isLate(oldest)) {
      requeueInFlight(true);
      failWaiting(connection.timeOut(lastBreak), this::isLate);
      lastBreak = null;
    }
    send();
  }

  private void stop(BloomsmithException reason) {
    engine.removeCloser(closer);
    if (stopReason == null) {
      stopReason = reason;
    }
    if (ticker != null) {
      ticker.cancel(false);
    }
    takeInbox();
    requeueInFlight(true);
    send();
  }

  private void noteReply() {
    ticksAtReply = ticks;
    breaksAtReply = breaks;
    lastBreak = null;
  }

  /** Drops the link, and queues what it left unanswered to be sent first. */
  private void requeueInFlight(boolean mayBeApplied) {
    dropLink();
    for (Group group; (group = inFlight.pollLast()) != null; ) {
      group.calls.forEach(call -> call.isRetry |= mayBeApplied);
      putFirst(group.calls);
    }
  }

  private void putFirst(List<Call> calls) {
    for (int i = calls.size() - 1; i >= 0; i--) {
      waiting.addFirst(calls.get(i));
    }
  }

  private void failWaiting(BloomsmithException error, Predicate<Call> isOver) {
    waiting.stream().filter(isOver).toList().forEach(call -> fail(call, error));
    waiting.removeIf(Call::isDone);
  }

  private void fail(Call call, BloomsmithException error) {
    if (isPrivate && stopReason == null) {
      stopReason = error;
    }
    call.fail(error);
  }

  private Call oldest() {
    return inFlight.isEmpty() ? waiting.peek() : inFlight.peek().first();
  }

  private long breaksOf(Call call) {
    return breaks - Math.max(call.sinceBreaks, breaksAtReply);
  }

  /** The first tick may come at once, so the timeout is over only with one more. */
  private boolean isLate(Call call) {
    return ticks - Math.max(call.sinceTicks, ticksAtReply) > Settings.TICKS_PER_TIMEOUT;
  }
}
