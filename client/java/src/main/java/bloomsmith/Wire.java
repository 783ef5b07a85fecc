package bloomsmith;

import java.time.Duration;

/** Puts times and limits into the contract's form, in which zero would mean none. */
final class Wire {
  private Wire() {}

  static com.google.protobuf.Duration duration(String field, Duration length) {
    if (length.isZero() || length.isNegative()) {
      throw notPositive(field, length);
    }
    var wire = com.google.protobuf.Duration.newBuilder();
    return wire.setSeconds(length.getSeconds()).setNanos(length.getNano()).build();
  }

  static long limit(String field, long limit) {
    if (limit <= 0) {
      throw notPositive(field, limit);
    }
    return limit;
  }

  /** Refuses what would reach the server as another prefix, with a question mark in it. */
  static String prefix(String prefix) {
    if (Key.hasLoneSurrogate(prefix)) {
      String message = "a prefix is up to 200 printable ASCII characters without spaces";
      throw new BloomsmithException(ErrorKind.INVALID_REQUEST, message);
    }
    return prefix;
  }

  private static BloomsmithException notPositive(String field, Object value) {
    return new BloomsmithException(ErrorKind.INVALID_SPEC, field + " is not positive: " + value);
  }
}
