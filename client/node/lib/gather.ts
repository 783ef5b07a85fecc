// The one-key calls of one turn of the event loop cross to the native part together.

import { setImmediate } from "node:timers";

import { FAILED, type Op } from "./answers";
import { Batch } from "./batch";
import type { BloomsmithError } from "./errors";
import type { Handle } from "./handle";
import { awaitJob, cancelJob, type Outcome, type Waiter } from "./jobs";
import type { Key } from "./keys";
import { watchLimits } from "./limits";
import type { Codes } from "./native";
import type { CallOptions } from "./types";

type Settle<A> = (answer: A | Promise<never>) => void;

const unsent: Group<unknown>[] = [];

/** Sends every call that has been gathered. */
export function sendGathered(): void {
  for (const group of unsent.splice(0)) group.send();
}

/** The one-key adds, or the one-key queries, of one handle. */
export class Gatherer<A> {
  readonly #handle: Handle;
  readonly #op: Op<A>;
  #group: Group<A> | undefined;

  constructor(handle: Handle, op: Op<A>) {
    this.#handle = handle;
    this.#op = op;
  }

  call(key: Key, options: CallOptions | undefined): Promise<A> {
    return new Promise((resolve) => {
      if (!this.#group?.hasRoom) this.#group = this.#startGroup();
      if (options === undefined) this.#group.join(key, resolve);
      else this.#group.joinWithLimits(key, resolve, options);
    });
  }

  #startGroup(): Group<A> {
    const group = new Group(this.#handle, this.#op);
    if (unsent.length === 0) setImmediate(sendGathered);
    unsent.push(group as Group<unknown>);
    return group;
  }
}

class Group<A> implements Waiter<Codes> {
  readonly #handle: Handle;
  readonly #op: Op<A>;
  /** Undefined once it has been sent. */
  #batch: Batch | undefined = new Batch();
  readonly #callers: Settle<A>[] = [];
  #interruptedCount = 0;
  #job: number | undefined;

  constructor(handle: Handle, op: Op<A>) {
    this.#handle = handle;
    this.#op = op;
  }

  get hasRoom(): boolean {
    return this.#batch?.isFull === false;
  }

  get #isAbandoned(): boolean {
    return this.#interruptedCount === this.#callers.length;
  }

  join(key: Key, settle: Settle<A>): void {
    this.#batch?.push(key);
    this.#callers.push(settle);
  }

  joinWithLimits(key: Key, settle: Settle<A>, options: CallOptions): void {
    const index = this.#callers.length;
    const unwatch = watchLimits(options, (error) => this.#interrupt(index, error));
    try {
      this.join(key, (answer) => {
        unwatch();
        settle(answer);
      });
    } catch (error) {
      unwatch();
      throw error;
    }
  }

  send(): void {
    const batch = this.#batch;
    this.#batch = undefined;
    if (!batch || this.#isAbandoned) return;
    const { client, target } = this.#handle;
    const job = client.answerEach(target, this.#op.isAdd, ...batch.pack());
    this.#job = job;
    awaitJob(job, this);
  }

  resolve(outcome: Outcome<Codes>): void {
    const codes = this.#handle.receive(this.#op, outcome);
    let failedCount = 0;
    for (let index = 0; index < codes.length; index++) {
      const code = codes.charCodeAt(index);
      if (code === FAILED) this.#fail(index, outcome.errors[failedCount++]);
      else this.#callers[index](this.#op.answerOfCode[code]);
    }
  }

  reject(error: BloomsmithError): void {
    for (const index of this.#callers.keys()) this.#fail(index, error);
  }

  #fail(index: number, error: BloomsmithError): void {
    const settle = this.#callers[index];
    this.#callers[index] = ignore;
    if (settle !== ignore) settle(Promise.reject(error));
  }

  #interrupt(index: number, error: BloomsmithError): void {
    this.#fail(index, error);
    this.#interruptedCount++;
    if (this.#isAbandoned && this.#job !== undefined) cancelJob(this.#job);
  }
}

/** In place of a caller that has failed already. */
function ignore(): void {}
