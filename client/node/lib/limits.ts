// A call's own deadline and signal.

import { clearTimeout, setTimeout } from "node:timers";

import { BloomsmithError, invalid } from "./errors";
import { LONGEST_TIMER_MS } from "./jobs";
import type { CallOptions } from "./types";

/** One listener serves all calls on a signal, since Node warns of a leak at eleven. */
const callsOfSignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `interrupt` when the deadline passes or the signal aborts, until the returned function is
 * called. Throws if either has happened already.
 */
export function watchLimits(
  options: CallOptions,
  interrupt: (error: BloomsmithError) => void,
): () => void {
  checkOptions(options);
  const { timeoutMs = Infinity, signal } = options;
  if (signal?.aborted) throw cancelled(signal, false);
  if (timeoutMs <= 0) throw late(timeoutMs, false);

  const onLate = (): void => interrupt(late(timeoutMs, true));
  const timer = timeoutMs <= LONGEST_TIMER_MS ? setTimeout(onLate, timeoutMs) : undefined;
  // As with AbortSignal.timeout, so that an abandoned stream does not hold the process open.
  timer?.unref();
  const onAbort = (): void => interrupt(cancelled(signal, true));
  const calls = signal ? callsOf(signal).add(onAbort) : undefined;
  return () => {
    clearTimeout(timer);
    calls?.delete(onAbort);
  };
}

/** Parts the options that every call takes from those of the request. */
export function splitOptions(options: CallOptions = {}): [limits: CallOptions, fields: object] {
  checkIsObject(options);
  const { timeoutMs, signal, ...fields } = options;
  return [{ timeoutMs, signal }, fields];
}

export function checkIsObject(options: unknown): void {
  if (typeof options !== "object" || options === null || options instanceof AbortSignal) {
    throw invalid("options must be an object, such as { timeoutMs, signal }");
  }
}

function checkOptions(options: CallOptions): void {
  checkIsObject(options);
  for (const name in options) {
    if (name !== "timeoutMs" && name !== "signal") {
      throw invalid(`unknown option ${name}: this call takes timeoutMs and signal`);
    }
  }
  const { timeoutMs = Infinity, signal } = options;
  if (typeof timeoutMs !== "number" || Number.isNaN(timeoutMs)) {
    throw invalid("timeoutMs must be a number");
  }
  if (signal && typeof signal.addEventListener !== "function") {
    throw invalid("signal must be an AbortSignal");
  }
}

function callsOf(signal: AbortSignal): Set<() => void> {
  const known = callsOfSignal.get(signal);
  if (known) return known;
  const calls = new Set<() => void>();
  callsOfSignal.set(signal, calls);
  signal.addEventListener("abort", () => calls.forEach((abort) => abort()), { once: true });
  return calls;
}

function cancelled(signal: AbortSignal | undefined, uncertain: boolean): BloomsmithError {
  const cause: unknown = signal?.reason;
  const message = "the call was cancelled";
  return new BloomsmithError({ kind: "cancelled", message, uncertain, cause });
}

function late(timeoutMs: number, uncertain: boolean): BloomsmithError {
  const message = `no answer within the call's deadline of ${timeoutMs} ms`;
  return new BloomsmithError({ kind: "timeout", message, retryable: true, uncertain });
}
