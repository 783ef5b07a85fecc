package bloomsmith;

/**
 * A try that failed. If it is transient, another try, here or elsewhere, may succeed. If it lacks a
 * shard, nothing was changed, and keys of other shards would be served.
 */
record Failure(BloomsmithException error, boolean isTransient, boolean lacksShard) {
  Failure(BloomsmithException error) {
    this(error, error.kind() == ErrorKind.UNAVAILABLE, false);
  }
}
