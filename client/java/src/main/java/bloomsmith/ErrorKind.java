package bloomsmith;

/** Why a call failed. Later versions may add kinds. */
public enum ErrorKind {
  /** No filter has that name, or no template that prefix. */
  FILTER_NOT_FOUND,
  /** The name is taken. */
  FILTER_EXISTS,
  /** The filter was cleared or replaced during the call. */
  UID_MISMATCH,
  /** A name is not 1 to 200 printable ASCII characters without spaces. */
  INVALID_NAME,
  /** A field of the spec or the policy is out of range or contradicts another. */
  INVALID_SPEC,
  /** A key is too long or does not fit the funnel. */
  INVALID_BATCH,
  /** The keys are not of the filter's key type. */
  WRONG_KEY_TYPE,
  /** Another argument or a setting is wrong. */
  INVALID_REQUEST,
  /** A batch is over 4 MiB. */
  MESSAGE_TOO_LARGE,
  /** The filter, its growth or a merge does not fit the server's memory budget. */
  MEMORY_EXHAUSTED,
  /** The filters cannot be merged. */
  INCOMPATIBLE,
  /** The union would have over twice the target's rate. */
  MERGE_TOO_FULL,
  /** The server may not dial that peer. */
  PEER_NOT_ALLOWED,
  /** The server could not pull from the peer. The target is unchanged. */
  PEER_FAILED,
  /** The file is cut short, damaged, of another format or of a newer version. */
  INVALID_FILE,
  /** The server's disk is full or failing. */
  STORAGE_FAILED,
  /** The server needs a token, and was given none or one that it does not know. */
  UNAUTHENTICATED,
  /** The token's role or scope does not allow the call. */
  FORBIDDEN,
  /** A token is empty, too long or not printable ASCII. */
  INVALID_TOKEN,
  /** A certificate was refused, only one side speaks TLS, or a token would travel without it. */
  TLS,
  /** A file of the filter was damaged, so it may have lost keys. */
  DATA_LOSS,
  /** The server is at its limit of filters. */
  TOO_MANY_FILTERS,
  /** The filter would pass its cap, or its template one of its bounds. */
  OVER_CAP,
  /** The filter is protected against being cleared, deleted or replaced. */
  PROTECTED,
  /** The cluster is not in a state for this change. */
  CLUSTER_STATE,
  /** An address is not HOST:PORT. */
  INVALID_ADDRESS,
  /** No server could be reached that is ready and has a majority, or the connection broke. */
  UNAVAILABLE,
  /** The server did not answer in time, or the call's deadline passed. */
  TIMEOUT,
  /** A CA or token file could not be read. */
  IO,
  /** The calling thread was interrupted. */
  CANCELLED,
  /** The client or the stream was closed. */
  CLOSED,
  /** The server gave an answer that this version does not understand. */
  UNEXPECTED
}
