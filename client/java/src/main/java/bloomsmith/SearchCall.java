package bloomsmith;

import bloomsmith.v1.FilterServiceGrpc;
import bloomsmith.v1.SearchRequest;
import bloomsmith.v1.SearchResponse;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;

/** One search with any number of keys. It cuts them into batches, on the caller's thread. */
final class SearchCall implements AutoCloseable {
  /** As many as the server takes, however many filters there are. */
  private static final int KEYS_PER_CALL = 1000;

  /** Enough to hide a round trip. */
  private static final int CALLS_AT_ONCE = 4;

  private final Client client;
  private final Engine engine;
  private final SearchRequest withoutKeys;
  private final CallLimit limit;
  private final Deque<Future<SearchResponse>> pending = new ArrayDeque<>();

  SearchCall(Client client, SearchRequest wire) {
    Connection connection = client.session().connection();
    this.client = client;
    this.engine = connection.engine;
    this.withoutKeys = wire.toBuilder().setConsistency(connection.consistency.wire).build();
    this.limit = client.limit();
  }

  FoundAll run(Iterable<?> keys) {
    var findings = new Findings();
    Iterator<?> rest = keys.iterator();
    // With no keys, an empty batch still finds out whether the filters exist.
    KeyBatch first = cutBatch(rest);
    if (!rest.hasNext()) {
      // A small search is spared the way to a worker and back.
      findings.append(ask(first));
      return findings.result();
    }
    start(first);
    while (!pending.isEmpty()) {
      while (pending.size() < CALLS_AT_ONCE && rest.hasNext()) {
        start(cutBatch(rest));
      }
      findings.append(takeOldest());
    }
    return findings.result();
  }

  /** Cancels the calls that have not been answered. */
  @Override
  public void close() {
    pending.forEach(call -> call.cancel(true));
  }

  private static KeyBatch cutBatch(Iterator<?> keys) {
    var batch = new KeyBatch(0);
    while (batch.count() < KEYS_PER_CALL && !batch.isFull() && keys.hasNext()) {
      batch.add(keys.next());
    }
    return batch;
  }

  private void start(KeyBatch batch) {
    limit.check();
    var call = new FutureTask<>(() -> ask(batch));
    engine.onWorker(call);
    pending.add(call);
  }

  private SearchResponse takeOldest() {
    try {
      SearchResponse reply = limit.await(pending.peek());
      pending.remove();
      return reply;
    } catch (BloomsmithException error) {
      // Closing the client interrupts its workers, which take that for a cancellation.
      throw engine.isClosed() ? BloomsmithException.closed() : error;
    }
  }

  private SearchResponse ask(KeyBatch batch) {
    var request = withoutKeys.toBuilder().setBatch(batch.toWire()).build();
    var method = FilterServiceGrpc.getSearchMethod();
    SearchResponse reply = client.call(method, request, Unary.Patience.SHORT, limit);
    int bitmapBytes = (batch.count() + 7) / 8;
    var bitmaps = reply.getMatchesList().stream().map(match -> match.getMaybeBitmap().size());
    if (reply.getMaybeCount() != batch.count() || bitmaps.anyMatch(size -> size != bitmapBytes)) {
      String message = "the server's reply does not have one answer for each key";
      throw new BloomsmithException(ErrorKind.UNEXPECTED, message);
    }
    return reply;
  }
}
