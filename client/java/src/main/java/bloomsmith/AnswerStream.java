package bloomsmith;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/**
 * Yields each key of a source with its answer. A worker reads the source, so a source that blocks
 * holds up neither the keys that it has produced nor their answers.
 */
final class AnswerStream<K, A> implements Iterator<Answered<K, A>> {
  private record Sent<K>(List<K> keys, Call call) {}

  private final Target target;
  private final Op<?, ?, A> op;
  private final CallLimit limit;
  private final Lane lane;
  private final Engine engine;
  private final Future<?> reader;

  // The lock guards these. It is never held while a user's code runs.
  private final Deque<Sent<K>> sent = new ArrayDeque<>();
  private List<K> openKeys = new ArrayList<>();
  private KeyBatch openBatch = new KeyBatch(0);
  private int unanswered;
  private boolean hasSourceEnded;
  private Throwable sourceFailure;
  private boolean isClosed;

  // These are the consumer's.
  private List<K> keys = List.of();
  private Reply reply;
  private int index;

  private AnswerStream(
      Session session, Target target, Op<?, ?, A> op, CallLimit limit, KeySource<K> source) {
    this.target = target;
    this.op = op;
    this.limit = limit;
    engine = session.connection().engine;
    lane = session.privateLane(op);
    reader = engine.onWorker(() -> read(source));
  }

  static <K, A> Stream<Answered<K, A>> open(
      Session session, Target target, Op<?, ?, A> op, CallLimit limit, KeySource<K> source) {
    var answers = new AnswerStream<>(session, target, op, limit, source);
    var items = Spliterators.spliteratorUnknownSize(answers, Spliterator.ORDERED);
    return StreamSupport.stream(items, false).onClose(answers::close);
  }

  @Override
  public boolean hasNext() {
    if (index < keys.size()) {
      return true;
    }
    boolean hasMore = false;
    try {
      Sent<K> next = takeSent();
      if (next != null) {
        reply = limit.await(next.call());
        keys = next.keys();
        index = 0;
        hasMore = true;
      }
      return hasMore;
    } finally {
      if (!hasMore) {
        close();
      }
    }
  }

  @Override
  public Answered<K, A> next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    }
    var answered = new Answered<>(keys.get(index), op.answer(reply, index));
    index++;
    return answered;
  }

  private void read(KeySource<K> source) {
    try {
      source.forEach(this::put);
      endSource(null);
    } catch (Throwable failure) {
      endSource(failure);
    }
  }

  /** Throws once no more keys are wanted. */
  private synchronized void put(K key) {
    openBatch.add(key);
    openKeys.add(kept(key));
    flush();
    try {
      while (openBatch.isFull() && !isClosed) {
        wait();
      }
    } catch (InterruptedException closed) {
      throw BloomsmithException.closed();
    }
    if (isClosed) {
      throw streamClosed();
    }
  }

  private static BloomsmithException streamClosed() {
    return new BloomsmithException(ErrorKind.CLOSED, "the stream is closed", true);
  }

  /** The source may fill its buffer again before the answer is read. */
  @SuppressWarnings("unchecked") // The copy has the class of the key.
  private static <K> K kept(K key) {
    return key instanceof byte[] bytes ? (K) bytes.clone() : key;
  }

  private synchronized void endSource(Throwable failure) {
    hasSourceEnded = true;
    sourceFailure = failure;
    flush();
    notifyAll();
  }

  /** Keys gather only while an earlier batch is on its way, so none waits for a later key. */
  private void flush() {
    boolean isDue = unanswered == 0 || openBatch.isFull() || hasSourceEnded;
    if (!isDue || isClosed || openKeys.isEmpty() || sent.size() >= ManyKeys.MAX_READ_AHEAD) {
      return;
    }
    Call call = lane.submit(target, openBatch);
    sent.add(new Sent<>(openKeys, call));
    openKeys = new ArrayList<>();
    openBatch = new KeyBatch(openBatch.size());
    unanswered++;
    call.whenComplete((answer, error) -> onAnswered());
    notifyAll();
  }

  private synchronized void onAnswered() {
    unanswered--;
    flush();
  }

  /** Returns null at the end. A failure of the source comes after the answers before it. */
  private synchronized Sent<K> takeSent() {
    while (sent.isEmpty() && !hasSourceEnded && !isClosed) {
      limit.check();
      if (engine.isClosed()) {
        throw BloomsmithException.closed();
      }
      try {
        // A source that ignores interruption would hide that the client has closed.
        TimeUnit.NANOSECONDS.timedWait(this, Math.min(limit.nanosLeft(), 1_000_000_000));
      } catch (InterruptedException interruption) {
        throw BloomsmithException.interrupted();
      }
    }
    if (!sent.isEmpty()) {
      limit.check();
      Sent<K> next = sent.remove();
      flush();
      return next;
    }
    if (!hasSourceEnded || !openKeys.isEmpty()) {
      throw streamClosed();
    }
    if (sourceFailure instanceof RuntimeException failure) {
      throw failure;
    }
    if (sourceFailure != null) {
      throw BloomsmithException.from(sourceFailure);
    }
    return null;
  }

  private synchronized void close() {
    if (!isClosed) {
      isClosed = true;
      lane.close();
      reader.cancel(!hasSourceEnded);
      notifyAll();
    }
  }
}
