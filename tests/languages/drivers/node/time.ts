// Times the library or the Redis client, as ../../README.md describes.

import { readFileSync } from "node:fs";

import { createClient } from "@redis/client";
import { connect } from "bloomsmith";

const [side, work, callers, address, name, file] = process.argv.slice(2);
const isAdd = work === "add";
const REDIS_BATCH_KEYS = 1000;
const REDIS_BATCHES_AHEAD = 16;

/** `yes` is the answer for a key that is new to an add, or present to a query. */
interface Contender {
  yes: unknown;
  one(key: string): Promise<unknown>;
  countAll(keys: string[]): Promise<number>;
  close(): void;
}

function count(answers: readonly unknown[], yes: unknown): number {
  let total = 0;
  for (const answer of answers) if (answer === yes) total++;
  return total;
}

/** Sums `step` over 0 to `steps`, with that many callers at once. */
async function sum(
  steps: number,
  atOnce: number,
  step: (index: number) => Promise<number>,
): Promise<number> {
  let next = 0;
  let total = 0;
  const caller = async (): Promise<void> => {
    while (next < steps) {
      const part = await step(next++);
      total += part;
    }
  };
  await Promise.all(Array.from({ length: atOnce }, caller));
  return total;
}

async function bloomsmith(): Promise<Contender> {
  const client = await connect(address);
  const filter = client.filter(name);
  const asked = side === "copy" ? await filter.copy({ maxStalenessMs: 1000 }) : filter;
  const yes = isAdd ? "new" : true;
  return {
    yes,
    one: (key) => (isAdd ? filter.add(key) : asked.contains(key)),
    countAll: async (keys) =>
      count(await (isAdd ? filter.addAll(keys) : filter.containsAll(keys)), yes),
    close: () => client.close(),
  };
}

async function redis(): Promise<Contender> {
  // node-redis pipelines the calls of one turn, and is faster so than ioredis. A timer for each
  // command would slow it.
  const commandOptions = { timeout: undefined };
  const client = await createClient({
    url: `redis://${address}`,
    RESP: 2,
    commandOptions,
  }).connect();
  const send = (verb: string, keys: string[]): Promise<unknown> =>
    client.sendCommand([verb, name, ...keys]);
  const close = (): void => client.destroy();
  const countAll = (keys: string[]): Promise<number> =>
    sum(Math.ceil(keys.length / REDIS_BATCH_KEYS), REDIS_BATCHES_AHEAD, async (index) => {
      const batch = keys.slice(index * REDIS_BATCH_KEYS, (index + 1) * REDIS_BATCH_KEYS);
      return count((await send(isAdd ? "BF.MADD" : "BF.MEXISTS", batch)) as number[], 1);
    });
  return { yes: 1, one: (key) => send(isAdd ? "BF.ADD" : "BF.EXISTS", [key]), countAll, close };
}

function countYes(contender: Contender, keys: string[]): Promise<number> {
  if (callers === "bulk") return contender.countAll(keys);
  const isYes = async (index: number) =>
    Number((await contender.one(keys[index])) === contender.yes);
  return sum(keys.length, Number(callers), isYes);
}

const keys = readFileSync(file, "latin1").trimEnd().split("\n");
const timed = keys.splice(Math.floor(keys.length / 4));
const contender = await (side === "redis" ? redis() : bloomsmith());
await countYes(contender, keys);
const began = performance.now();
const yes = await countYes(contender, timed);
console.log(timed.length, yes, (performance.now() - began) / 1000);
contender.close();
