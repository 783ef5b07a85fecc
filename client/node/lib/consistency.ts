import { invalid } from "./errors";
import type { Consistency } from "./types";

/** The native part takes a consistency as this flag. */
export function isLocal(consistency: Consistency): boolean {
  if (consistency !== "local" && consistency !== "majority") {
    throw invalid('consistency must be "majority" or "local"');
  }
  return consistency === "local";
}

export function consistencyOf(isLocal: boolean): Consistency {
  return isLocal ? "local" : "majority";
}
