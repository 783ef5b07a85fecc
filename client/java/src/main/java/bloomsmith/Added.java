package bloomsmith;

/** What an add found. To lose no event, drop only those that are {@link #SEEN}. */
public enum Added {
  /** The key was certainly not in the filter. */
  NEW,
  /** The key was in the filter, or is a false positive. */
  SEEN,
  /** The key was found by a retry, so the first try may be what added it. */
  UNKNOWN
}
