package bloomsmith;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** One call with any number of keys. It cuts them into batches, on the caller's thread. */
final class ManyKeys implements AutoCloseable {
  /** How many batches a call in bounded memory may be ahead of its replies. */
  static final int MAX_READ_AHEAD = 32;

  private final Session session;
  private final Target target;
  private final Op<?, ?, ?> op;
  private final CallLimit limit;
  private final Deque<Call> calls = new ArrayDeque<>();
  private Lane privateLane;
  private int batchCount;
  private KeyBatch openBatch = new KeyBatch(0);
  private BulkSummary summary = new BulkSummary(0, 0, false);

  ManyKeys(Session session, Target target, Op<?, ?, ?> op, CallLimit limit) {
    this.session = session;
    this.target = target;
    this.op = op;
    this.limit = limit;
  }

  /** Sends every key, and returns the future replies. */
  CompletableFuture<List<Reply>> sendAll(KeySource<?> keys) {
    try {
      sendInBatches(keys, () -> {});
    } catch (BloomsmithException error) {
      throw marked(error, batchCount > 0);
    }
    var all = CompletableFuture.<List<Reply>>completedFuture(new ArrayList<>());
    for (Call call : calls) {
      all = all.thenCompose(earlier -> call.handle((reply, error) -> next(earlier, reply, error)));
    }
    return all;
  }

  /** Sends every key in bounded memory, and keeps only counts. */
  BulkSummary summarize(KeySource<?> keys) {
    try {
      sendInBatches(keys, this::countEarlyReplies);
      while (!calls.isEmpty()) {
        countOldest();
      }
      return summary;
    } catch (BloomsmithException error) {
      // A bad key is found while earlier batches are on their way, or have failed in doubt.
      boolean isRefusal = !calls.isEmpty() && calls.peek().isRefused();
      throw marked(error, summary.keyCount() > 0 || (batchCount > 0 && !isRefusal));
    }
  }

  /** Withdraws what has not been sent. */
  @Override
  public void close() {
    if (privateLane != null) {
      privateLane.close();
    } else {
      calls.forEach(call -> call.cancel(false));
    }
  }

  private void sendInBatches(KeySource<?> keys, Runnable afterFullBatch) {
    limit.check();
    keys.forEach(
        key -> {
          openBatch.add(key);
          if (openBatch.isFull()) {
            sendOpenBatch();
            afterFullBatch.run();
          }
        });
    // With no keys, an empty batch still finds out whether the filter exists.
    if (openBatch.count() > 0 || batchCount == 0) {
      sendOpenBatch();
    }
  }

  private void sendOpenBatch() {
    limit.check();
    KeyBatch batch = openBatch;
    openBatch = new KeyBatch(batch.isFull() ? batch.size() : 0);
    if (privateLane == null && batch.isFull()) {
      privateLane = session.privateLane(op);
    }
    Lane lane = privateLane == null ? session.sharedLane(op) : privateLane;
    calls.add(lane.submit(target, batch));
    batchCount++;
  }

  private List<Reply> next(List<Reply> earlier, Reply reply, Throwable error) {
    if (error != null) {
      throw marked(BloomsmithException.from(error), !earlier.isEmpty());
    }
    earlier.add(reply);
    return earlier;
  }

  /** Takes the replies that have come, and waits for one if too many are due. */
  private void countEarlyReplies() {
    while (calls.size() >= MAX_READ_AHEAD || (!calls.isEmpty() && calls.peek().isDone())) {
      countOldest();
    }
  }

  private void countOldest() {
    Reply reply = limit.await(calls.peek());
    calls.remove();
    summary =
        new BulkSummary(
            summary.keyCount() + reply.count(),
            summary.newCount() + reply.setCount(),
            summary.isUncertain() || reply.isUncertain());
  }

  /** The caller gets no answer for the keys that were added before the failure. */
  private BloomsmithException marked(BloomsmithException error, boolean hasEarlierKeys) {
    return op == Op.ADD && hasEarlierKeys ? error.withUncertainty(true) : error;
  }
}
