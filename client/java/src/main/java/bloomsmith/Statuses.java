package bloomsmith;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import java.util.Arrays;
import java.util.Objects;
import javax.net.ssl.SSLException;

/** Turns gRPC's statuses into errors. */
final class Statuses {
  private Statuses() {}

  static BloomsmithException toError(Object server, Status status, Metadata trailers) {
    BloomsmithException refusal = refusal(reason(status, trailers), status.getDescription());
    if (refusal != null) {
      return refusal;
    }
    // A status that was made on this side has a cause, or comes with no headers at all.
    if (status.getCause() != null || trailers.keys().isEmpty()) {
      String message = "the connection to " + server + " failed: " + rootCause(status);
      return new BloomsmithException(ErrorKind.UNAVAILABLE, message, true);
    }
    ErrorKind kind = kindOf(status.getCode());
    boolean isUncertain =
        kind == ErrorKind.UNAVAILABLE || kind == ErrorKind.TIMEOUT || kind == ErrorKind.UNEXPECTED;
    // After the first line comes the whole of a proxy's own page.
    String text = String.valueOf(status.getDescription()).lines().findFirst().orElse("");
    String message = server + " answered " + status.getCode() + ": " + text;
    return new BloomsmithException(kind, message, isUncertain);
  }

  static boolean isFromTls(Status status) {
    for (Throwable cause = status.getCause(); cause != null; cause = cause.getCause()) {
      if (cause instanceof SSLException) {
        return true;
      }
    }
    return false;
  }

  static String rootCause(Status status) {
    String text = status.getDescription();
    for (Throwable cause = status.getCause(); cause != null; cause = cause.getCause()) {
      text = Objects.requireNonNullElse(cause.getMessage(), text);
    }
    return text;
  }

  /** Returns the server's ErrorReason without its prefix, or "" if it gave none. */
  static String reason(Status status, Metadata trailers) {
    return info(status, trailers).getReason().replace("ERROR_REASON_", "");
  }

  static boolean lacksShard(Status status, Metadata trailers) {
    return info(status, trailers).containsMetadata("missing_shard");
  }

  private static ErrorInfo info(Status status, Metadata trailers) {
    try {
      for (Any detail : StatusProto.fromStatusAndTrailers(status, trailers).getDetailsList()) {
        if (detail.is(ErrorInfo.class)) {
          ErrorInfo info = detail.unpack(ErrorInfo.class);
          if (info.getDomain().equals("bloomsmith")) {
            return info;
          }
        }
      }
      return ErrorInfo.getDefaultInstance();
    } catch (InvalidProtocolBufferException | IllegalArgumentException damaged) {
      return ErrorInfo.getDefaultInstance();
    }
  }

  /** Returns null for a reason that this version does not know. */
  private static BloomsmithException refusal(String reason, String message) {
    return switch (reason) {
      case "SHUTTING_DOWN", "BUSY", "NO_WRITER", "NOT_READY" ->
          new BloomsmithException(ErrorKind.UNAVAILABLE, message);
      case "NO_MAJORITY", "INTERRUPTED" ->
          new BloomsmithException(ErrorKind.UNAVAILABLE, message, true);
      case "DEADLINE_EXCEEDED" -> new BloomsmithException(ErrorKind.TIMEOUT, message, true);
      case "STORAGE_FAILED" -> new BloomsmithException(ErrorKind.STORAGE_FAILED, message, true);
      default ->
          Arrays.stream(ErrorKind.values())
              .filter(kind -> kind.name().equals(reason))
              .map(kind -> new BloomsmithException(kind, message))
              .findFirst()
              .orElse(null);
    };
  }

  private static ErrorKind kindOf(Status.Code code) {
    return switch (code) {
      case UNAVAILABLE, CANCELLED -> ErrorKind.UNAVAILABLE;
      case DEADLINE_EXCEEDED -> ErrorKind.TIMEOUT;
      case OUT_OF_RANGE -> ErrorKind.MESSAGE_TOO_LARGE;
      case UNAUTHENTICATED -> ErrorKind.UNAUTHENTICATED;
      case PERMISSION_DENIED -> ErrorKind.FORBIDDEN;
      default -> ErrorKind.UNEXPECTED;
    };
  }
}
