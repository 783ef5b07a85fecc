// A bulk call: keys are read and sent ahead, and answers are taken in order.

import { Readable } from "node:stream";
import { setImmediate } from "node:timers";

import type { Op } from "./answers";
import { Batch } from "./batch";
import { Call } from "./call";
import type { Handle } from "./handle";
import { checkCollection, type Keys } from "./keys";
import type { Codes, Pipeline } from "./native";
import type { BulkSummary, CallOptions } from "./types";

/** What the source yields, and whether its keys come back with their answers. */
export type Mode = "keys" | "kept keys" | "batches";

export interface Answered<K> {
  /** Empty unless they are kept. */
  keys: K[];
  codes: Codes;
}

export class Exchange<K> {
  readonly #handle: Handle;
  readonly #op: Op<unknown>;
  readonly #source: Keys<K>;
  readonly #mode: Mode;
  readonly #call: Call;
  readonly #pipeline: Pipeline;
  #batch = new Batch();
  #kept: K[] = [];
  /** The kept keys of each batch that has been sent. */
  readonly #unanswered: K[][] = [];
  #hasSent = false;
  #isSendScheduled = false;
  #isClosed = false;
  /** Set when the source has ended. */
  #end: { hasFailed: boolean; error?: unknown } | undefined;
  #wakeFeeder: (() => void) | undefined;
  #wakeReader: (() => void) | undefined;

  /** Starts to read the source at once. The caller must `close` it. */
  constructor(handle: Handle, op: Op<unknown>, source: Keys<K>, mode: Mode, options?: CallOptions) {
    checkCollection(source);
    this.#handle = handle;
    this.#op = op;
    this.#source = source;
    this.#mode = mode;
    this.#call = new Call(options, () => this.close());
    this.#pipeline = handle.client.pipeline(handle.target, op.isAdd);
    void this.#feed();
  }

  /** The next batch's answers. An error of the source comes after those of the keys before it. */
  async next(): Promise<Answered<K> | undefined> {
    while (this.#unanswered.length === 0) {
      this.#call.throwIfInterrupted();
      if (this.#end?.hasFailed) throw this.#end.error;
      if (this.#end) return undefined;
      await this.#call.wait(new Promise<void>((wake) => (this.#wakeReader = wake)));
    }
    const outcome = await this.#call.run(() => this.#pipeline.nextAnswers());
    const keys = this.#unanswered.shift() ?? [];
    this.#wakeFeeder?.();
    this.#scheduleSend();
    return { keys, codes: this.#handle.receive(this.#op, outcome) };
  }

  summary(): BulkSummary {
    return this.#pipeline.summary();
  }

  close(): void {
    this.#isClosed = true;
    this.#call.end();
    this.#pipeline.close();
    this.#wakeFeeder?.();
    // Other sources are closed when they next yield. An idle stream would hold the process open.
    if (!this.#end && this.#source instanceof Readable) this.#source.destroy();
  }

  get #hasRoom(): boolean {
    return !this.#pipeline.isFull();
  }

  async #feed(): Promise<void> {
    const source = this.#source;
    try {
      if (this.#mode === "batches") await this.#feedBatches(source);
      else if (Symbol.asyncIterator in source) await this.#feedAsync(source);
      else if (Array.isArray(source) && this.#mode === "keys") await this.#feedArray(source);
      else await this.#feedSync(source[Symbol.iterator]());
      this.#end = { hasFailed: false };
    } catch (error) {
      this.#end = { hasFailed: true, error };
    }
    // With no keys, an empty batch still finds out whether the filter exists.
    const needsProbe = !this.#hasSent && !this.#end.hasFailed && this.#mode === "keys";
    if (this.#batch.length > 0 || needsProbe) this.#send();
    this.#wakeReader?.();
  }

  async #feedArray(keys: readonly unknown[]): Promise<void> {
    let next = 0;
    while (!this.#isClosed) {
      next = this.#batch.fillFrom(keys, next);
      if (!this.#batch.isFull) return;
      await this.#sendAndAwaitRoom();
    }
  }

  async #feedSync(keys: Iterator<K>): Promise<void> {
    try {
      while (!this.#isClosed && this.#fill(keys)) await this.#sendAndAwaitRoom();
    } finally {
      keys.return?.();
    }
  }

  /** False at the end of the keys. V8 optimises this loop better outside an async function. */
  #fill(keys: Iterator<K>): boolean {
    while (!this.#batch.isFull) {
      const next = keys.next();
      if (next.done) return false;
      this.#push(next.value);
    }
    return true;
  }

  async #feedAsync(keys: AsyncIterable<K>): Promise<void> {
    for await (const key of keys) {
      this.#push(key);
      if (this.#batch.isFull) await this.#sendAndAwaitRoom();
      else this.#scheduleSend();
      if (this.#isClosed) return;
    }
  }

  async #feedBatches(batches: Keys<unknown>): Promise<void> {
    for await (const keys of batches) {
      checkCollection(keys);
      this.#batch = Batch.of(keys as Iterable<unknown>);
      await this.#sendAndAwaitRoom();
      if (this.#isClosed) return;
    }
  }

  #push(key: K): void {
    // The copy, since the source may fill its buffer again.
    const copy = this.#batch.push(key) as K;
    if (this.#mode === "kept keys") this.#kept.push(copy);
  }

  /** Sends a partial batch at the end of this turn, so that no key waits for later ones. */
  #scheduleSend(): void {
    if (this.#isSendScheduled || this.#batch.length === 0) return;
    this.#isSendScheduled = true;
    setImmediate(() => {
      this.#isSendScheduled = false;
      if (this.#batch.length > 0 && this.#hasRoom) this.#send();
    });
  }

  async #sendAndAwaitRoom(): Promise<void> {
    this.#send();
    while (!this.#hasRoom && !this.#isClosed) {
      await new Promise<void>((wake) => (this.#wakeFeeder = wake));
    }
  }

  #send(): void {
    this.#pipeline.send(...this.#batch.pack());
    this.#unanswered.push(this.#kept);
    this.#batch = new Batch();
    this.#kept = [];
    this.#hasSent = true;
    this.#wakeReader?.();
  }
}
