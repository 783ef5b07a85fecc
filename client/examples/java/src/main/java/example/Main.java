package example;

import bloomsmith.v1.AddRequest;
import bloomsmith.v1.AddStreamRequest;
import bloomsmith.v1.AddStreamResponse;
import bloomsmith.v1.Batch;
import bloomsmith.v1.BulkAddRequest;
import bloomsmith.v1.ContainsRequest;
import bloomsmith.v1.CreateFilterRequest;
import bloomsmith.v1.ErrorReason;
import bloomsmith.v1.FilterServiceGrpc;
import bloomsmith.v1.FilterServiceGrpc.FilterServiceBlockingV2Stub;
import bloomsmith.v1.FilterSpec;
import bloomsmith.v1.GetFilterRequest;
import bloomsmith.v1.KeyType;
import bloomsmith.v1.MergeRequest;
import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.ManagedChannel;
import io.grpc.StatusException;
import io.grpc.protobuf.StatusProto;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** A tour of bloomsmith. */
public final class Main {
  private final FilterServiceBlockingV2Stub stub;

  private Main(ManagedChannel channel) {
    stub = FilterServiceGrpc.newBlockingV2Stub(channel);
  }

  /** A deadline is a point in time, so each call needs its own. */
  private FilterServiceBlockingV2Stub unary() {
    return stub.withDeadlineAfter(30, TimeUnit.SECONDS);
  }

  private void create(String name, KeyType keyType) throws StatusException {
    var spec = FilterSpec.newBuilder().setCapacity(1_000_000).setFpRate(1e-6).setKeyType(keyType);
    unary().createFilter(CreateFilterRequest.newBuilder().setName(name).setSpec(spec).build());
  }

  private static Batch text(List<String> keys) {
    var bytes = keys.stream().map(ByteString::copyFromUtf8).toList();
    return Batch.newBuilder().addAllKeys(bytes).build();
  }

  private void query(String name, List<?> keys, Batch batch) throws StatusException {
    var request = ContainsRequest.newBuilder().setName(name).setBatch(batch).build();
    var reply = unary().contains(request);
    for (int i = 0; i < keys.size(); i++) {
      System.out.println(keys.get(i) + ": " + (reply.getMaybe(i) ? "maybe" : "no"));
    }
  }

  private void addAndQuery(String name) throws StatusException {
    create(name, KeyType.KEY_TYPE_BYTES);
    var request = AddRequest.newBuilder().setName(name).setBatch(text(List.of("alice", "bob")));
    System.out.println("added 2 keys: " + unary().add(request.build()).getNewCount() + " new");
    List<String> users = List.of("alice", "mallory");
    query(name, users, text(users));
  }

  private void integers(String name) throws StatusException {
    create(name, KeyType.KEY_TYPE_INT64);
    List<Long> ids = List.of((1L << 53) + 1, 1L << 53);
    var first = Batch.newBuilder().addInts(ids.get(0));
    unary().add(AddRequest.newBuilder().setName(name).setBatch(first).build());
    query(name, ids, Batch.newBuilder().addAllInts(ids).build());
  }

  private void load(String name, Path path)
      throws StatusException, IOException, InterruptedException {
    create(name, KeyType.KEY_TYPE_BYTES);
    try (BufferedReader lines = Keys.open(path)) {
      var call = stub.bulkAdd();
      for (List<byte[]> keys; !(keys = Keys.readBatch(lines)).isEmpty(); ) {
        call.write(BulkAddRequest.newBuilder().setName(name).setBatch(Keys.pack(keys)).build());
      }
      call.halfClose();
      var reply = call.read();
      System.out.printf("loaded %s keys: %s new%n", reply.getKeyCount(), reply.getNewCount());
    }
  }

  /**
   * Passes on each line that was not seen before.
   *
   * <p>It adds far ahead of {@code pass}, so a crash or an early exit loses keys. To lose none, see
   * "Deduplicate a queue" in bloomsmith's docs/recipes.md.
   */
  private void dedup(String name, Path path, Consumer<byte[]> pass)
      throws StatusException, InterruptedException, ExecutionException {
    create(name, KeyType.KEY_TYPE_BYTES);
    var call = stub.addStream();
    var request = AddStreamRequest.newBuilder().setName(name).setBitmap(true);
    Queue<List<byte[]>> unanswered = new ConcurrentLinkedQueue<>();
    // A write learns of a broken stream only once the replies are read, so it needs its own thread.
    FutureTask<Void> writer =
        new FutureTask<>(
            () -> {
              try (BufferedReader lines = Keys.open(path)) {
                for (List<byte[]> keys; !(keys = Keys.readBatch(lines)).isEmpty(); ) {
                  unanswered.add(keys);
                  call.write(request.setBatch(Keys.pack(keys)).build());
                }
              } finally {
                call.halfClose();
              }
              return null;
            });
    new Thread(writer).start();
    try {
      for (AddStreamResponse reply; (reply = call.read()) != null; ) {
        passNew(unanswered.remove(), reply, pass);
      }
      writer.get();
    } finally {
      writer.cancel(true);
      call.cancel("the reader has ended", null);
    }
  }

  private static void passNew(List<byte[]> keys, AddStreamResponse reply, Consumer<byte[]> pass) {
    BitSet isNew = Keys.unpack(reply.getIsNewBitmap());
    for (int i = 0; i < keys.size(); i++) {
      // After a retry, "seen" may be the first try's doing. A repeat is better than a loss.
      if (isNew.get(i) || reply.getUncertain()) {
        pass.accept(keys.get(i));
      }
    }
  }

  private void merge(String target, String source) throws StatusException {
    var reply = unary().merge(MergeRequest.newBuilder().setName(target).setSource(source).build());
    System.out.println("merged: about " + reply.getReport().getEstimatedCount() + " keys");
  }

  /** Returns the name of an ErrorReason, or null if the error is not the server's. */
  private static String reason(StatusException error) throws InvalidProtocolBufferException {
    for (Any detail : StatusProto.fromThrowable(error).getDetailsList()) {
      if (detail.is(ErrorInfo.class)) {
        ErrorInfo info = detail.unpack(ErrorInfo.class);
        return info.getDomain().equals("bloomsmith") ? info.getReason() : null;
      }
    }
    return null;
  }

  private void typedError(String name) throws StatusException, IOException {
    try {
      unary().getFilter(GetFilterRequest.newBuilder().setName(name).build());
    } catch (StatusException error) {
      if (!ErrorReason.ERROR_REASON_FILTER_NOT_FOUND.name().equals(reason(error))) {
        throw error;
      }
      System.out.println(name + ": " + reason(error));
    }
  }

  /** The argument is a text file with one key a line. */
  public static void main(String[] args) throws Exception {
    if (args.length != 1) {
      System.err.println("usage: run FILE");
      System.exit(1);
    }
    Path path = Path.of(args[0]);
    ManagedChannel channel = Connect.fromEnv();
    try {
      Main tour = new Main(channel);
      tour.addAndQuery("java:users");
      tour.integers("java:ids");
      tour.load("java:lines", path);
      AtomicLong passed = new AtomicLong();
      tour.dedup("java:seen", path, key -> passed.incrementAndGet());
      System.out.println("deduplicated: " + passed + " passed");
      tour.merge("java:lines", "java:users");
      tour.typedError("java:missing");
    } finally {
      channel.shutdownNow().awaitTermination(5, TimeUnit.SECONDS);
    }
  }
}
