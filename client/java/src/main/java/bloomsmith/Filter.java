package bloomsmith;

import bloomsmith.v1.ClearFilterRequest;
import bloomsmith.v1.DeleteFilterRequest;
import bloomsmith.v1.FilterInfo;
import bloomsmith.v1.FilterServiceGrpc;
import bloomsmith.v1.MergeReport;
import bloomsmith.v1.MergeRequest;
import bloomsmith.v1.Peer;
import bloomsmith.v1.RenameFilterRequest;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.OptionalDouble;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/**
 * A handle to one named filter. It is thread-safe, and concurrent small calls share messages.
 *
 * <p>A key is a {@code String}, a {@code byte[]}, an integer or a {@link Key}. In a collection an
 * integer is a {@code Long}, an {@code Integer}, a {@code Short}, a {@code Byte} or a {@code
 * BigInteger} of up to 64 bits.
 */
public final class Filter {
  private final Client client;
  private final Target target;

  Filter(Client client, Target target) {
    this.client = client;
    this.target = target;
  }

  /** Returns the filter's name. */
  public String name() {
    return target.name;
  }

  /** Returns a handle whose calls have this consistency. */
  public Filter withConsistency(Consistency consistency) {
    return new Filter(client.withConsistency(consistency), target);
  }

  /** Returns a handle that gives each call at most this long, retries included. */
  public Filter withDeadline(Duration eachCall) {
    return new Filter(client.withDeadline(eachCall), target);
  }

  /** Adds a text key, and says whether it was new. */
  public Added add(String key) {
    return answerOne(Op.ADD, key);
  }

  /** Adds a binary key, and says whether it was new. */
  public Added add(byte[] key) {
    return answerOne(Op.ADD, key);
  }

  /** Adds an integer key, and says whether it was new. */
  public Added add(long key) {
    return answerOne(Op.ADD, key);
  }

  /** Adds a composite key, and says whether it was new. */
  public Added add(Key key) {
    return answerOne(Op.ADD, key);
  }

  /** Says whether a text key may have been added. False is certain. */
  public boolean contains(String key) {
    return answerOne(Op.CONTAINS, key);
  }

  /** Says whether a binary key may have been added. False is certain. */
  public boolean contains(byte[] key) {
    return answerOne(Op.CONTAINS, key);
  }

  /** Says whether an integer key may have been added. False is certain. */
  public boolean contains(long key) {
    return answerOne(Op.CONTAINS, key);
  }

  /** Says whether a composite key may have been added. False is certain. */
  public boolean contains(Key key) {
    return answerOne(Op.CONTAINS, key);
  }

  /** Like {@link #add(String)}, without blocking. */
  public CompletableFuture<Added> addAsync(String key) {
    return answerOneAsync(Op.ADD, key);
  }

  /** Like {@link #add(byte[])}, without blocking. */
  public CompletableFuture<Added> addAsync(byte[] key) {
    return answerOneAsync(Op.ADD, key);
  }

  /** Like {@link #add(long)}, without blocking. */
  public CompletableFuture<Added> addAsync(long key) {
    return answerOneAsync(Op.ADD, key);
  }

  /** Like {@link #add(Key)}, without blocking. */
  public CompletableFuture<Added> addAsync(Key key) {
    return answerOneAsync(Op.ADD, key);
  }

  /** Like {@link #contains(String)}, without blocking. */
  public CompletableFuture<Boolean> containsAsync(String key) {
    return answerOneAsync(Op.CONTAINS, key);
  }

  /** Like {@link #contains(byte[])}, without blocking. */
  public CompletableFuture<Boolean> containsAsync(byte[] key) {
    return answerOneAsync(Op.CONTAINS, key);
  }

  /** Like {@link #contains(long)}, without blocking. */
  public CompletableFuture<Boolean> containsAsync(long key) {
    return answerOneAsync(Op.CONTAINS, key);
  }

  /** Like {@link #contains(Key)}, without blocking. */
  public CompletableFuture<Boolean> containsAsync(Key key) {
    return answerOneAsync(Op.CONTAINS, key);
  }

  /** Adds any number of keys, and answers for each in order. */
  public List<Added> addAll(Iterable<?> keys) {
    return answerAll(Op.ADD, keys);
  }

  /** Queries any number of keys, and answers for each in order. */
  public List<Boolean> containsAll(Iterable<?> keys) {
    return answerAll(Op.CONTAINS, keys);
  }

  /** Like {@link #addAll}. It reads the keys before it returns, but waits for no answer. */
  public CompletableFuture<List<Added>> addAllAsync(Iterable<?> keys) {
    return answerAllAsync(Op.ADD, keys);
  }

  /** Like {@link #containsAll}. It reads the keys before it returns, but waits for no answer. */
  public CompletableFuture<List<Boolean>> containsAllAsync(Iterable<?> keys) {
    return answerAllAsync(Op.CONTAINS, keys);
  }

  /** Adds any number of keys in bounded memory, and only counts the new ones. */
  public BulkSummary bulkAdd(Iterator<?> keys) {
    return bulkAdd(KeySource.of(keys));
  }

  /** Like {@link #bulkAdd(Iterator)}. */
  public BulkSummary bulkAdd(Iterable<?> keys) {
    return bulkAdd(keys.iterator());
  }

  /** Like {@link #bulkAdd(Iterator)}. */
  public BulkSummary bulkAdd(Stream<?> keys) {
    return bulkAdd(KeySource.of(keys));
  }

  private BulkSummary bulkAdd(KeySource<?> keys) {
    try (var call = new ManyKeys(client.session(), target, Op.ADD, client.limit())) {
      return call.summarize(keys);
    }
  }

  /** Adds keys as another thread reads them, and yields each with its answer. Close it. */
  public <K> Stream<Answered<K, Added>> addStream(Iterator<K> keys) {
    return answerStream(Op.ADD, KeySource.of(keys));
  }

  /** Like {@link #addStream(Iterator)}. */
  public <K> Stream<Answered<K, Added>> addStream(Iterable<K> keys) {
    return addStream(keys.iterator());
  }

  /** Like {@link #addStream(Iterator)}. Closing the result closes {@code keys} too. */
  public <K> Stream<Answered<K, Added>> addStream(Stream<K> keys) {
    return answerStream(Op.ADD, KeySource.of(keys)).onClose(keys::close);
  }

  /** Queries keys as another thread reads them, and yields each with its answer. Close it. */
  public <K> Stream<Answered<K, Boolean>> containsStream(Iterator<K> keys) {
    return answerStream(Op.CONTAINS, KeySource.of(keys));
  }

  /** Like {@link #containsStream(Iterator)}. */
  public <K> Stream<Answered<K, Boolean>> containsStream(Iterable<K> keys) {
    return containsStream(keys.iterator());
  }

  /** Like {@link #containsStream(Iterator)}. Closing the result closes {@code keys} too. */
  public <K> Stream<Answered<K, Boolean>> containsStream(Stream<K> keys) {
    return answerStream(Op.CONTAINS, KeySource.of(keys)).onClose(keys::close);
  }

  /** Returns the false-positive rate, if the latest add found it clearly above the spec's. */
  public OptionalDouble overCapacity() {
    double rate = target.excessRate;
    return rate > 0 ? OptionalDouble.of(rate) : OptionalDouble.empty();
  }

  /** Describes the filter. */
  public FilterInfo info() {
    return client.info(name(), client.limit());
  }

  /** Changes parts of the filter's policy, and describes the result. */
  public FilterInfo update(Update update) {
    var request = update.wire.toBuilder().setName(name()).build();
    return client.callWriter(FilterServiceGrpc.getUpdateFilterMethod(), request).getFilter();
  }

  /** Forgets every key. A retry never wipes keys that were added after the first try. */
  public void clear() {
    var request = ClearFilterRequest.newBuilder().setName(name());
    var method = FilterServiceGrpc.getClearFilterMethod();
    change().make(method, uid -> request.setExpectedUid(uid).build(), null);
    target.excessRate = 0;
  }

  /** Deletes the filter. A retry never deletes a newer filter of the same name. */
  public void delete() {
    var request = DeleteFilterRequest.newBuilder().setName(name());
    var method = FilterServiceGrpc.getDeleteFilterMethod();
    change().make(method, uid -> request.setExpectedUid(uid).build(), null);
  }

  /** Gives the filter a name that is free, and returns a handle for that name. */
  public Filter rename(String newName) {
    return renameTo(newName, false);
  }

  /** Renames the filter, and in the same atomic step deletes any filter that had the new name. */
  public Filter renameReplacing(String newName) {
    return renameTo(newName, true);
  }

  /** Adds every key of another filter. A merge that is refused or breaks changes nothing. */
  public MergeReport merge(String source) {
    return mergeFrom(source, MergeRequest.newBuilder());
  }

  /** Adds every key of a filter on the server at {@code peer}, which is HOST:PORT. */
  public MergeReport merge(String source, String peer) {
    return mergeFrom(source, pullFrom(peer));
  }

  /**
   * Like {@link #merge(String)}, but takes any source with the same type of key. Where an OR is not
   * possible or would not keep the rate, the source becomes a base of this filter.
   */
  public MergeReport mergeStacking(String source) {
    return mergeFrom(source, MergeRequest.newBuilder().setStack(true));
  }

  /** Like {@link #mergeStacking(String)}, from the server at {@code peer}, which is HOST:PORT. */
  public MergeReport mergeStacking(String source, String peer) {
    return mergeFrom(source, pullFrom(peer).setStack(true));
  }

  private <A> A answerOne(Op<?, ?, A> op, Object key) {
    CallLimit limit = client.limit();
    Call call = submit(op, key, limit);
    try {
      return op.answer(limit.await(call), 0);
    } catch (BloomsmithException error) {
      call.cancel(false);
      throw error;
    }
  }

  private <A> CompletableFuture<A> answerOneAsync(Op<?, ?, A> op, Object key) {
    CallLimit limit = client.limit();
    try {
      Call call = submit(op, key, limit);
      return Futures.forUser(call, reply -> op.answer(reply, 0), limit, () -> call.cancel(false));
    } catch (BloomsmithException error) {
      return CompletableFuture.failedFuture(error);
    }
  }

  private Call submit(Op<?, ?, ?> op, Object key, CallLimit limit) {
    limit.check();
    return client.session().sharedLane(op).submit(target, KeyBatch.of(key));
  }

  private <A> List<A> answerAll(Op<?, ?, A> op, Iterable<?> keys) {
    CallLimit limit = client.limit();
    try (var call = new ManyKeys(client.session(), target, op, limit)) {
      return new AnswerList<>(op, limit.await(call.sendAll(KeySource.of(keys.iterator()))));
    }
  }

  private <A> CompletableFuture<List<A>> answerAllAsync(Op<?, ?, A> op, Iterable<?> keys) {
    CallLimit limit = client.limit();
    var call = new ManyKeys(client.session(), target, op, limit);
    try {
      var replies = call.sendAll(KeySource.of(keys.iterator()));
      return Futures.forUser(replies, all -> new AnswerList<>(op, all), limit, call::close);
    } catch (RuntimeException error) {
      call.close();
      return CompletableFuture.failedFuture(error);
    }
  }

  private Change change() {
    return new Change(client, name(), client.limit());
  }

  private Filter renameTo(String newName, boolean replace) {
    Filter renamed = client.filter(newName);
    var request = RenameFilterRequest.newBuilder().setName(name()).setNewName(newName);
    request.setReplace(replace);
    var method = FilterServiceGrpc.getRenameFilterMethod();
    change().make(method, uid -> request.setExpectedUid(uid).build(), newName);
    return renamed;
  }

  private static MergeRequest.Builder pullFrom(String peer) {
    return MergeRequest.newBuilder().setPeer(Peer.newBuilder().setAddress(peer));
  }

  private MergeReport mergeFrom(String source, MergeRequest.Builder request) {
    request.setName(name()).setSource(new Target(source).name);
    Client majority = client.withConsistency(Consistency.MAJORITY);
    var method = FilterServiceGrpc.getMergeMethod();
    return majority.call(method, request.build(), Unary.Patience.LONG, client.limit()).getReport();
  }

  private <K, A> Stream<Answered<K, A>> answerStream(Op<?, ?, A> op, KeySource<K> keys) {
    return AnswerStream.open(client.session(), target, op, client.limit(), keys);
  }
}
