package bloomsmith;

/** The result of a bulk add. If it is uncertain, a batch was resent and newCount may be low. */
public record BulkSummary(long keyCount, long newCount, boolean isUncertain) {}
