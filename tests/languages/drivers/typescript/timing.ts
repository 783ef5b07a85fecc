// Times adds and queries through the stubs, or through node-redis.

import { readFile } from "node:fs/promises";

import { createClient } from "@redis/client";

import { exchange, unary } from "../../../../client/examples/typescript/dist/calls.js";
import * as pb from "../../../../client/examples/typescript/dist/gen/bloomsmith/v1/filter_service.js";
import { bit, pack } from "../../../../client/examples/typescript/dist/keys.js";

const KEY_BYTES = 16;
const REDIS_KEYS_AHEAD = 8_000;

type Client = pb.FilterServiceClient;

/** Adds or queries keys, and returns how many answers were yes. */
type Counter = (add: boolean, keys: Buffer[]) => Promise<number>;

export function* split<T>(items: T[], size: number): Generator<T[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}

export async function* bitmaps(
  client: Client,
  name: string,
  add: boolean,
  batches: Iterable<Uint8Array[]>,
): AsyncGenerator<Uint8Array> {
  function* requests(): Generator<pb.AddStreamRequest & pb.ContainsStreamRequest> {
    for (const keys of batches) {
      yield pb.AddStreamRequest.create({ name, batch: pack(keys), bitmap: true });
    }
  }
  if (add) {
    for await (const reply of exchange(client.addStream(), requests())) yield reply.isNewBitmap;
  } else {
    for await (const reply of exchange(client.containsStream(), requests())) yield reply.maybeBitmap;
  }
}

function countYes(answers: (boolean | number)[]): number {
  let yes = 0;
  for (const answer of answers) if (answer) yes++;
  return yes;
}

function unaryCounter(client: Client, name: string, size: number): Counter {
  return async (add, all) => {
    let yes = 0;
    for (const keys of split(all, size)) {
      const request = pb.AddRequest.create({ name, batch: { keys } });
      yes += countYes(
        add
          ? (await unary(client.add.bind(client), request)).isNew
          : (await unary(client.contains.bind(client), request)).maybe,
      );
    }
    return yes;
  };
}

function streamCounter(client: Client, name: string, size: number): Counter {
  return async (add, keys) => {
    let [yes, left] = [0, keys.length];
    for await (const bitmap of bitmaps(client, name, add, split(keys, size))) {
      const count = Math.min(size, left);
      for (let i = 0; i < count; i++) if (bit(bitmap, i)) yes++;
      left -= count;
    }
    return yes;
  };
}

async function timeSteps(count: Counter, keys: Buffer[]): Promise<void> {
  const [first, second] = [keys.slice(0, keys.length >> 1), keys.slice(keys.length >> 1)];
  for (const [step, half] of [first, first, second].entries()) {
    const start = performance.now();
    const yes = await count(step === 0, half);
    console.log(`${yes} ${((performance.now() - start) / 1000).toFixed(6)}`);
  }
}

async function timeRedis(address: string, name: string, size: number, keys: Buffer[]) {
  const redis = await createClient({ url: `redis://${address}`, RESP: 2 }).connect();
  await timeSteps(async (add, half) => {
    let yes = 0;
    const batches = split(half, size);
    // The workers share one connection, which pipelines their commands.
    const worker = async () => {
      for (const batch of batches) {
        const command = [add ? "BF.MADD" : "BF.MEXISTS", name, ...batch];
        const answers = await redis.sendCommand<number[]>(command);
        yes += countYes(answers);
      }
    };
    await Promise.all(Array.from({ length: Math.max(2, REDIS_KEYS_AHEAD / size) }, worker));
    return yes;
  }, keys);
  await redis.close();
}

export async function measure(client: Client, [mode, address, name, size, path]: string[]) {
  const data = await readFile(path);
  const keys = Array.from({ length: data.length / KEY_BYTES }, (_, i) =>
    data.subarray(i * KEY_BYTES, (i + 1) * KEY_BYTES),
  );
  if (mode === "redis") return timeRedis(address, name, Number(size), keys);
  await unary(client.getFilter.bind(client), pb.GetFilterRequest.create({ name }));
  const counter = mode === "unary" ? unaryCounter : streamCounter;
  return timeSteps(counter(client, name, Number(size)), keys);
}
