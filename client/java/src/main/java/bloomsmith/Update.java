package bloomsmith;

import bloomsmith.v1.UpdateFilterRequest;
import bloomsmith.v1.WhenFull;
import java.time.Duration;

/** A change of a filter's {@link Policy}. It is immutable: each method returns a changed copy. */
public final class Update {
  private static final com.google.protobuf.Duration NONE =
      com.google.protobuf.Duration.getDefaultInstance();

  final UpdateFilterRequest wire;

  /** Makes an update that leaves everything as it is. */
  public Update() {
    this(UpdateFilterRequest.newBuilder());
  }

  private Update(UpdateFilterRequest.Builder wire) {
    this.wire = wire.build();
  }

  /** Deletes the filter this long from now. */
  public Update ttl(Duration ttl) {
    return new Update(wire.toBuilder().setTtl(Wire.duration("ttl", ttl)));
  }

  /** Removes the time to live. */
  public Update noTtl() {
    return new Update(wire.toBuilder().setTtl(NONE));
  }

  /** Sets the idle time to live, which counts from now. */
  public Update idleTtl(Duration idleTtl) {
    return new Update(wire.toBuilder().setIdleTtl(Wire.duration("idleTtl", idleTtl)));
  }

  /** Removes the idle time to live. */
  public Update noIdleTtl() {
    return new Update(wire.toBuilder().setIdleTtl(NONE));
  }

  /** Sets the cap on memory. */
  public Update maxBytes(long bytes) {
    return new Update(wire.toBuilder().setMaxBytes(Wire.limit("maxBytes", bytes)));
  }

  /** Removes the cap on memory. */
  public Update noMaxBytes() {
    return new Update(wire.toBuilder().setMaxBytes(0));
  }

  /** Protects the filter, or ends that. */
  public Update protect(boolean isProtected) {
    return new Update(wire.toBuilder().setProtect(isProtected));
  }

  /** Sets what happens past the capacity. */
  public Update whenFull(WhenFull whenFull) {
    return new Update(wire.toBuilder().setWhenFull(whenFull));
  }
}
