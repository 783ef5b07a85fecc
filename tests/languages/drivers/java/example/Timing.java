package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import bloomsmith.v1.AddRequest;
import bloomsmith.v1.Batch;
import bloomsmith.v1.ContainsRequest;
import bloomsmith.v1.FilterServiceGrpc.FilterServiceBlockingV2Stub;
import bloomsmith.v1.GetFilterRequest;
import com.google.protobuf.UnsafeByteOperations;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.Connection;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.args.Rawable;
import redis.clients.jedis.bloom.RedisBloomProtocol.BloomFilterCommand;

/** Times adds and queries through the stubs, or through Jedis. */
final class Timing {
  private static final int KEY_BYTES = 16;
  private static final int REDIS_KEYS_AHEAD = 32_000;
  private static final int STREAM_BATCHES_AHEAD = 32;
  private static final int WARM_UP_ROUNDS = 2;

  /** Adds or queries batches, and returns how many answers were yes. */
  private interface Counter {
    long count(boolean add, List<List<byte[]>> batches) throws Exception;
  }

  private Timing() {}

  static <T> List<List<T>> split(List<T> items, int size) {
    List<List<T>> batches = new ArrayList<>();
    for (int at = 0; at < items.size(); at += size) {
      batches.add(items.subList(at, Math.min(at + size, items.size())));
    }
    return batches;
  }

  static Batch plain(List<byte[]> keys) {
    Batch.Builder batch = Batch.newBuilder();
    keys.forEach(key -> batch.addKeys(UnsafeByteOperations.unsafeWrap(key)));
    return batch.build();
  }

  private static Counter unary(FilterServiceBlockingV2Stub stub, String name) {
    var adds = AddRequest.newBuilder().setName(name);
    var asks = ContainsRequest.newBuilder().setName(name);
    return (add, batches) -> {
      long yes = 0;
      for (List<byte[]> keys : batches) {
        List<Boolean> answers =
            add
                ? stub.add(adds.setBatch(plain(keys)).build()).getIsNewList()
                : stub.contains(asks.setBatch(plain(keys)).build()).getMaybeList();
        yes += Collections.frequency(answers, true);
      }
      return yes;
    };
  }

  /** One thread writes and reads, so unlike the example this can hang if the stream breaks. */
  private static Counter stream(FilterServiceBlockingV2Stub stub, String name) {
    return (add, batches) -> {
      Exchange<?, ?> call = Exchange.open(stub, name, add);
      long yes = 0;
      int sent = 0;
      for (int read = 0; read < batches.size(); read++) {
        while (sent < Math.min(batches.size(), read + STREAM_BATCHES_AHEAD)) {
          call.write(batches.get(sent++));
        }
        yes += call.read().cardinality();
      }
      call.halfClose();
      call.readEnd();
      return yes;
    };
  }

  /** Uses the connection itself, since a Pipeline takes only text keys for these commands. */
  private static Counter redis(Connection link, String name, int size) {
    int window = Math.max(2, REDIS_KEYS_AHEAD / size);
    link.setTimeoutInfinite();
    link.ping();
    return (add, batches) -> {
      var verb = add ? BloomFilterCommand.MADD : BloomFilterCommand.MEXISTS;
      long yes = 0;
      int sent = 0;
      for (int read = 0; read < batches.size(); read++) {
        while (sent < Math.min(batches.size(), read + window)) {
          CommandArguments command = new CommandArguments(verb).add(name.getBytes(UTF_8));
          batches.get(sent++).forEach(key -> command.add((Rawable) () -> key));
          link.sendCommand(command);
        }
        yes += Collections.frequency(link.getObjectMultiBulkReply(), 1L);
      }
      return yes;
    };
  }

  private static List<byte[]> readKeys(Path path) throws Exception {
    byte[] data = Files.readAllBytes(path);
    List<byte[]> keys = new ArrayList<>(data.length / KEY_BYTES);
    for (int at = 0; at < data.length; at += KEY_BYTES) {
      keys.add(Arrays.copyOfRange(data, at, at + KEY_BYTES));
    }
    return keys;
  }

  static void run(FilterServiceBlockingV2Stub stub, String[] args) throws Exception {
    String name = args[3];
    int size = Integer.parseInt(args[4]);
    List<byte[]> keys = readKeys(Path.of(args[5]));
    // Or the first step would pay for moving all the keys out of the young generation.
    System.gc();

    Counter counter;
    if (args[1].equals("redis")) {
      counter = redis(new Connection(HostAndPort.from(args[2])), name, size);
    } else {
      stub.getFilter(GetFilterRequest.newBuilder().setName(name).build());
      counter = args[1].equals("unary") ? unary(stub, name) : stream(stub, name);
    }
    int middle = keys.size() / 2;
    // Untimed queries, so that the compiler has done most of its work on either client.
    for (int round = 0; round < WARM_UP_ROUNDS; round++) {
      counter.count(false, split(keys.subList(middle, keys.size()), size));
    }
    for (int step = 0; step < 3; step++) {
      List<byte[]> half = step < 2 ? keys.subList(0, middle) : keys.subList(middle, keys.size());
      long start = System.nanoTime();
      long yes = counter.count(step == 0, split(half, size));
      System.out.printf(Locale.ROOT, "%d %.6f%n", yes, (System.nanoTime() - start) / 1e9);
    }
  }
}
