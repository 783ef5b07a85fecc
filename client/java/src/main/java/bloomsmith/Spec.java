package bloomsmith;

import bloomsmith.v1.FilterSpec;
import bloomsmith.v1.KeyType;
import java.time.Duration;

/** What a new filter is like. It is immutable: each method returns a changed copy. */
public final class Spec {
  final FilterSpec wire;

  private Spec(FilterSpec.Builder wire) {
    this.wire = wire.build();
  }

  /** Returns the spec of a filter that is sized for this many distinct keys. */
  public static Spec capacity(long keys) {
    if (keys < 0) {
      throw new BloomsmithException(ErrorKind.INVALID_SPEC, "the capacity is negative: " + keys);
    }
    return new Spec(FilterSpec.newBuilder().setCapacity(keys));
  }

  /** Takes the contract's own message, which has every option. */
  public static Spec from(FilterSpec spec) {
    return new Spec(spec.toBuilder());
  }

  /** Sets the highest acceptable false-positive rate. The default is 0.01. */
  public Spec fpRate(double rate) {
    return new Spec(wire.toBuilder().setFpRate(rate));
  }

  /** Makes the filter forget a key between 1 and 1.25 times this long after its latest add. */
  public Spec window(Duration window) {
    return new Spec(wire.toBuilder().setWindow(Wire.duration("window", window)));
  }

  /** Makes the filter take integers in place of text and bytes. */
  public Spec int64Keys() {
    return new Spec(wire.toBuilder().setKeyType(KeyType.KEY_TYPE_INT64));
  }
}
