package bloomsmith;

import bloomsmith.v1.FilterInfo;
import io.grpc.MethodDescriptor;
import java.util.Objects;
import java.util.function.Function;

/** A clear, delete or rename. It names the filter's current uid, and so is safe to repeat. */
final class Change {
  private final Client client;
  private final String name;
  private final CallLimit limit;

  Change(Client client, String name, CallLimit limit) {
    // A replica's own view may be stale, and a change that named it would never succeed.
    this.client = client.withConsistency(Consistency.MAJORITY);
    this.name = name;
    this.limit = limit;
  }

  /** Makes the change, after which the uid is under {@code nameAfter}, or gone if that is null. */
  <Q> void make(MethodDescriptor<Q, ?> method, Function<String, Q> request, String nameAfter) {
    while (true) {
      String uid = uid();
      try {
        client.call(method, request.apply(uid), Unary.Patience.PATIENT, limit);
        return;
      } catch (BloomsmithException error) {
        boolean isMismatch = error.kind() == ErrorKind.UID_MISMATCH;
        if (error.isUncertain() && (isMismatch || error.kind() == ErrorKind.FILTER_NOT_FOUND)) {
          // Either an earlier try landed, or someone else renamed the filter.
          if (Objects.equals(nameOf(uid), nameAfter)) {
            return;
          }
          throw error.withUncertainty(nameAfter != null);
        }
        // After a mismatch, someone else changed the filter between the two calls: start again.
        if (!isMismatch) {
          throw error;
        }
      }
    }
  }

  /** Works for a damaged filter too, which only a list describes. */
  private String uid() {
    try {
      return client.info(name, limit).getUid();
    } catch (BloomsmithException error) {
      if (error.kind() != ErrorKind.DATA_LOSS) {
        throw error;
      }
      var same = client.list(name, limit).stream().filter(info -> info.getName().equals(name));
      return same.findFirst().orElseThrow(() -> error).getUid();
    }
  }

  private String nameOf(String uid) {
    try {
      var same = client.list("", limit).stream().filter(info -> info.getUid().equals(uid));
      return same.map(FilterInfo::getName).findFirst().orElse(null);
    } catch (BloomsmithException error) {
      throw error.withUncertainty(true);
    }
  }
}
