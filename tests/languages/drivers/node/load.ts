// Callers that add and query until they are stopped.

import { setTimeout } from "node:timers/promises";

import type { Filter } from "bloomsmith";

export class Load {
  readonly #callers: Promise<void>[];
  readonly #report = { rounds: 0, failures: [] as string[], longest_ms: 0 };
  #isStopped = false;

  constructor(filter: Filter, prefix: string, callers: number) {
    const start = (_: unknown, caller: number) => this.#keepCalling(filter, `${prefix}-${caller}`);
    this.#callers = Array.from({ length: callers }, start);
  }

  async stop(): Promise<object> {
    this.#isStopped = true;
    await Promise.all(this.#callers);
    return this.#report;
  }

  async #keepCalling(filter: Filter, prefix: string): Promise<void> {
    for (let round = 0; !this.#isStopped; round++) {
      const key = `${prefix}-${round}`;
      await this.#check(`adding ${key}`, async () => (await filter.add(key)) !== "seen");
      await this.#check(`querying ${key}`, () => filter.contains(key));
      this.#report.rounds++;
      await setTimeout(10);
    }
  }

  async #check(what: string, isRight: () => Promise<boolean>): Promise<void> {
    const report = this.#report;
    const began = performance.now();
    try {
      if (!(await isRight())) report.failures.push(`${what}: a wrong answer`);
    } catch (error) {
      report.failures.push(`${what}: ${String(error)}`);
    }
    report.longest_ms = Math.max(report.longest_ms, Math.round(performance.now() - began));
  }
}
