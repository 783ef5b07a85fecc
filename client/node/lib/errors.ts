/** Why a call failed: one of the SDK's kinds, `cancelled` if its signal aborted, or `closed`. */
export type ErrorKind =
  | "filter_not_found"
  | "filter_exists"
  | "uid_mismatch"
  | "invalid_name"
  | "invalid_spec"
  | "invalid_batch"
  | "wrong_key_type"
  | "invalid_request"
  | "message_too_large"
  | "memory_exhausted"
  | "incompatible"
  | "merge_too_full"
  | "peer_not_allowed"
  | "peer_failed"
  | "invalid_file"
  | "storage_failed"
  | "unauthenticated"
  | "forbidden"
  | "invalid_token"
  | "tls"
  | "data_loss"
  | "too_many_filters"
  | "over_cap"
  | "protected"
  | "cluster_state"
  | "invalid_address"
  | "unavailable"
  | "timeout"
  | "io"
  | "unexpected"
  | "cancelled"
  | "closed";

export interface ErrorFields {
  kind: ErrorKind;
  message: string;
  retryable?: boolean;
  uncertain?: boolean;
  cause?: unknown;
}

/** A failed call: a `kind` for programs and a `message` for people. */
export class BloomsmithError extends Error {
  readonly kind: ErrorKind;
  /** The same call may succeed later with nothing changed. */
  readonly retryable: boolean;
  /** The call may have changed something. If an add is repeated, read "seen" as "unknown". */
  readonly uncertain: boolean;

  constructor({ kind, message, retryable = false, uncertain = false, cause }: ErrorFields) {
    super(message, cause === undefined ? undefined : { cause });
    // Callers of Node's own functions tell a cancellation by this name.
    this.name = kind === "cancelled" ? "AbortError" : "BloomsmithError";
    this.kind = kind;
    this.retryable = retryable;
    this.uncertain = uncertain;
  }
}

/** A fault of the caller's, found before anything was sent. */
export function invalid(message: string): BloomsmithError {
  return new BloomsmithError({ kind: "invalid_request", message });
}

/** Gives the error of a file or a stream the kind `io`. */
export function asIoError(action: string, cause: unknown): BloomsmithError {
  if (cause instanceof BloomsmithError) return cause;
  const reason = cause instanceof Error ? cause.message : String(cause);
  return new BloomsmithError({ kind: "io", message: `cannot ${action}: ${reason}`, cause });
}

/** The error of a call that gives no answers, though its earlier batches were added. */
export function afterAdding(error: unknown): unknown {
  if (!(error instanceof BloomsmithError) || error.uncertain) return error;
  const { kind, message, retryable, cause } = error;
  return new BloomsmithError({ kind, message, retryable, cause, uncertain: true });
}
