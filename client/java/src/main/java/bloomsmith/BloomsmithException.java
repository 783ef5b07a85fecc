package bloomsmith;

import java.time.Duration;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;

/** A failed call: a {@link #kind} for programs and a message for people. */
public final class BloomsmithException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final ErrorKind kind;
  private final boolean isUncertain;

  BloomsmithException(ErrorKind kind, String message) {
    this(kind, message, false);
  }

  BloomsmithException(ErrorKind kind, String message, boolean isUncertain) {
    super(message);
    this.kind = kind;
    this.isUncertain = isUncertain;
  }

  static BloomsmithException closed() {
    return new BloomsmithException(ErrorKind.CLOSED, "the client is closed", true);
  }

  /** Sets the thread's interrupt flag again, which catching the interruption has cleared. */
  static BloomsmithException interrupted() {
    Thread.currentThread().interrupt();
    return new BloomsmithException(ErrorKind.CANCELLED, "the thread was interrupted", true);
  }

  static BloomsmithException noAnswer(Object from, Duration limit) {
    String message = "no answer from " + from + " in " + limit.toMillis() + "ms";
    return new BloomsmithException(ErrorKind.TIMEOUT, message, true);
  }

  /** Returns the error behind a failed future, with the stack of the current thread. */
  static BloomsmithException from(Throwable failure) {
    if (failure instanceof BloomsmithException error) {
      return error.withUncertainty(error.isUncertain);
    }
    if (failure instanceof CompletionException || failure instanceof ExecutionException) {
      return from(failure.getCause());
    }
    var error = new BloomsmithException(ErrorKind.UNEXPECTED, String.valueOf(failure), true);
    error.initCause(failure);
    return error;
  }

  /** Returns why the call failed. */
  public ErrorKind kind() {
    return kind;
  }

  /** Returns whether the same call may succeed later with nothing changed. */
  public boolean isRetryable() {
    return kind == ErrorKind.UNAVAILABLE
        || kind == ErrorKind.TIMEOUT
        || kind == ErrorKind.PEER_FAILED;
  }

  /**
   * Returns whether the call may have changed something. If so, and an add is repeated by hand,
   * read {@link Added#SEEN} as {@link Added#UNKNOWN}.
   */
  public boolean isUncertain() {
    return isUncertain;
  }

  BloomsmithException withUncertainty(boolean uncertain) {
    var copy = new BloomsmithException(kind, getMessage(), uncertain);
    copy.initCause(getCause());
    return copy;
  }

  BloomsmithException withHint(String hint) {
    return new BloomsmithException(kind, getMessage() + ". " + hint, isUncertain);
  }
}
