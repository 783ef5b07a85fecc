// A call of one or more steps, under one deadline and signal.

import type { BloomsmithError } from "./errors";
import { awaitJob, cancelJob, type Outcome } from "./jobs";
import { watchLimits } from "./limits";
import type { Job } from "./native";
import type { CallOptions } from "./types";

/** It waits for one thing at a time. */
export class Call {
  readonly #unwatch: () => void;
  #interruption: BloomsmithError | undefined;
  #rejectStep: ((error: BloomsmithError) => void) | undefined;
  #job: number | undefined;

  /** `onInterrupt` stops what goes on between the steps. */
  constructor(options: CallOptions = {}, onInterrupt?: (error: BloomsmithError) => void) {
    this.#unwatch = watchLimits(options, (error) => {
      this.#interruption = error;
      this.end();
      this.#rejectStep?.(error);
      onInterrupt?.(error);
    });
  }

  throwIfInterrupted(): void {
    if (this.#interruption) throw this.#interruption;
  }

  async run<T>(start: () => Job<T>): Promise<Outcome<T>> {
    this.throwIfInterrupted();
    const job = start();
    this.#job = job;
    try {
      return await this.wait(new Promise((resolve, reject) => awaitJob(job, { resolve, reject })));
    } finally {
      this.#job = undefined;
    }
  }

  /** Unlike `Promise.race`, this holds no memory for the steps that have ended. */
  wait<T>(step: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      step.then(resolve, reject);
      this.#rejectStep = reject;
      this.throwIfInterrupted();
    });
  }

  end(): void {
    this.#unwatch();
    if (this.#job !== undefined) cancelJob(this.#job);
  }
}

/** A call of one job. */
export async function runJob<T>(start: () => Job<T>, options?: CallOptions): Promise<Outcome<T>> {
  const call = new Call(options);
  try {
    return await call.run(start);
  } finally {
    call.end();
  }
}
