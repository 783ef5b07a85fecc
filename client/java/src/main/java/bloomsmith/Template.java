package bloomsmith;

/**
 * What the names that start with a prefix become on their first add. Until then, a query of such a
 * name answers no. It is immutable: each method returns a changed copy.
 */
public final class Template {
  final bloomsmith.v1.Template wire;

  private Template(bloomsmith.v1.Template.Builder wire) {
    this.wire = wire.build();
  }

  /** Returns a template with no policy and no bounds. An empty prefix covers every name. */
  public static Template of(String prefix, Spec spec) {
    var wire = bloomsmith.v1.Template.newBuilder();
    return new Template(wire.setPrefix(Wire.prefix(prefix)).setSpec(spec.wire));
  }

  /** Sets the policy of the filters that it creates. */
  public Template policy(Policy policy) {
    return new Template(wire.toBuilder().setPolicy(policy.wire));
  }

  /** Bounds the number of filters that it covers, however they were made. */
  public Template maxFilters(long count) {
    return new Template(wire.toBuilder().setMaxFilters(Wire.limit("maxFilters", count)));
  }

  /** Bounds the memory that its filters take and reserve together. */
  public Template maxTotalBytes(long bytes) {
    return new Template(wire.toBuilder().setMaxTotalBytes(Wire.limit("maxTotalBytes", bytes)));
  }
}
