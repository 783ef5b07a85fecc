package bloomsmith;

import bloomsmith.v1.FilterPolicy;
import java.time.Duration;

/** The rules that a filter lives by. It is immutable: each method returns a changed copy. */
public final class Policy {
  final FilterPolicy wire;

  /** Makes a policy with no rules. */
  public Policy() {
    this(FilterPolicy.newBuilder());
  }

  private Policy(FilterPolicy.Builder wire) {
    this.wire = wire.build();
  }

  /** Deletes the filter this long after it was created. */
  public Policy ttl(Duration ttl) {
    return new Policy(wire.toBuilder().setTtl(Wire.duration("ttl", ttl)));
  }

  /** Deletes the filter this long after its latest add, merge or clear. Queries do not count. */
  public Policy idleTtl(Duration idleTtl) {
    return new Policy(wire.toBuilder().setIdleTtl(Wire.duration("idleTtl", idleTtl)));
  }

  /** Refuses growth past this much memory, with {@link ErrorKind#OVER_CAP}. */
  public Policy maxBytes(long bytes) {
    return new Policy(wire.toBuilder().setMaxBytes(Wire.limit("maxBytes", bytes)));
  }

  /** Refuses to clear, delete or replace the filter. It still expires. */
  public Policy protect() {
    return new Policy(wire.toBuilder().setProtect(true));
  }
}
