package driver;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.function.ToIntFunction;
import redis.clients.jedis.AbstractPipeline;
import redis.clients.jedis.ConnectionPoolConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.Response;

/** The same work on RedisBloom, through Jedis with a connection for each caller. */
final class RedisCalls {
  private static final int BATCH_KEYS = 10_000;
  private static final int BATCHES_IN_PIPELINE = 16;

  private RedisCalls() {}

  static Predicate<String> oneKey(String address, String name, boolean isAdd, int callers) {
    RedisClient redis = pooled(address, callers);
    return isAdd ? key -> redis.bfAdd(name, key) : key -> redis.bfExists(name, key);
  }

  static ToIntFunction<List<String>> bulk(String address, String name, boolean isAdd) {
    RedisClient redis = pooled(address, 1);
    return keys -> {
      int yes = 0;
      for (int at = 0; at < keys.size(); ) {
        List<Response<List<Boolean>>> replies = new ArrayList<>();
        try (AbstractPipeline pipeline = redis.pipelined()) {
          for (; at < keys.size() && replies.size() < BATCHES_IN_PIPELINE; at += BATCH_KEYS) {
            int end = Math.min(keys.size(), at + BATCH_KEYS);
            String[] batch = keys.subList(at, end).toArray(String[]::new);
            replies.add(isAdd ? pipeline.bfMAdd(name, batch) : pipeline.bfMExists(name, batch));
          }
        }
        yes += replies.stream().mapToInt(reply -> Timing.countOf(true, reply.get())).sum();
      }
      return yes;
    };
  }

  private static RedisClient pooled(String address, int connections) {
    var pool = new ConnectionPoolConfig();
    pool.setMaxTotal(connections);
    pool.setMaxIdle(connections);
    return RedisClient.builder().hostAndPort(HostAndPort.from(address)).poolConfig(pool).build();
  }
}
