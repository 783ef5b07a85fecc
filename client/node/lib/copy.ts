// A filter's bits in this process.

import { Batch } from "./batch";
import { runJob } from "./call";
import { type BloomsmithError, invalid } from "./errors";
import type { Handle } from "./handle";
import { parseErrors } from "./jobs";
import { toRequest } from "./json";
import { checkCollection, type Key } from "./keys";
import { splitOptions } from "./limits";
import type * as native from "./native";
import type { CallOptions, CopyOptions } from "./types";

const NO = Promise.resolve(false);
const MAYBE = Promise.resolve(true);

/** The filter's own queries, at a majority. */
export interface Server {
  contains(key: Key, options?: CallOptions): Promise<boolean>;
  containsAll(keys: Key[], options?: CallOptions): Promise<boolean[]>;
}

/**
 * From `Filter.copy`. It never says no to a key that was acknowledged more than `maxStalenessMs`
 * ago. When it cannot be sure of that, it asks the server. It does not keep the process running.
 */
export class LiveCopy {
  readonly #native: native.LiveCopy;
  readonly #server: Server;

  /** @internal */
  constructor(started: native.LiveCopy, server: Server) {
    this.#native = started;
    this.#server = server;
  }

  /** It has every key that was acknowledged more than this long ago. Undefined while incomplete. */
  get ageMs(): number | undefined {
    return this.#native.ageMs() ?? undefined;
  }

  /** The memory that its bits take. */
  get sizeBytes(): number {
    return this.#native.sizeBytes();
  }

  /** Why it is not being kept up to date, if it is not. Unless it is closed, it goes on trying. */
  get problem(): BloomsmithError | undefined {
    return parseErrors(this.#native.problem()).at(0);
  }

  /** False if the key was certainly not added more than `maxStalenessMs` ago. */
  contains(key: Key, options?: CallOptions): Promise<boolean> {
    const isText = typeof key === "string" && key.isWellFormed();
    const answer = isText ? this.#native.tryText(key) : null;
    if (answer !== null) return answer ? MAYBE : NO;
    return this.#containsSlowly(key, options);
  }

  /** Queries any number of keys, and answers for each in order. */
  async containsAll(keys: Iterable<Key> & object, options?: CallOptions): Promise<boolean[]> {
    checkCollection(keys);
    const listed = Array.from(keys);
    return this.#tryAll(listed) ?? this.#ask().containsAll(listed, options);
  }

  /** Frees its bits, and ends its subscription. Closing the client does so too. */
  close(): void {
    this.#native.close();
  }

  async #containsSlowly(key: Key, options?: CallOptions): Promise<boolean> {
    return this.#tryAll([key])?.[0] ?? this.#ask().contains(key, options);
  }

  #tryAll(keys: Key[]): boolean[] | undefined {
    const answers: boolean[] = [];
    do {
      const batch = new Batch();
      batch.fillFrom(keys, answers.length);
      const codes = this.#native.tryBatch(...batch.pack());
      if (codes === null) return undefined;
      for (let index = 0; index < codes.length; index++) answers.push(codes.charCodeAt(index) > 0);
    } while (answers.length < keys.length);
    return answers;
  }

  #ask(): Server {
    const problem = this.problem;
    if (problem?.kind === "closed") throw problem;
    return this.#server;
  }
}

export async function startCopy(
  handle: Handle,
  server: Server,
  options: CopyOptions,
): Promise<LiveCopy> {
  if (typeof (options as Partial<CopyOptions> | undefined)?.maxStalenessMs !== "number") {
    throw invalid("a copy needs its bound, as in copy({ maxStalenessMs: 1000 })");
  }
  const [limits, fields] = splitOptions(options);
  const request = toRequest(fields);
  const copy = handle.client.copy(handle.target);
  try {
    await runJob(() => copy.start(request), limits);
  } catch (error) {
    copy.close();
    throw error;
  }
  return new LiveCopy(copy, server);
}
