package bloomsmith;

/** A try that failed. If it is transient, another try, here or elsewhere, may succeed. */
record Failure(BloomsmithException error, boolean isTransient) {
  Failure(BloomsmithException error) {
    this(error, error.kind() == ErrorKind.UNAVAILABLE);
  }
}
