package bloomsmith;

/** Which replicas take part in a call. A single server ignores it. */
public enum Consistency {
  /** More than half of the replicas. Never a false negative. */
  MAJORITY(bloomsmith.v1.Consistency.CONSISTENCY_MAJORITY, ""),
  /** Only the called replica, even if it is cut off. A query may miss keys added elsewhere. */
  LOCAL(bloomsmith.v1.Consistency.CONSISTENCY_LOCAL, "local");

  final bloomsmith.v1.Consistency wire;
  final String healthService;

  Consistency(bloomsmith.v1.Consistency wire, String healthService) {
    this.wire = wire;
    this.healthService = healthService;
  }
}
