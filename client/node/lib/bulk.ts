// The calls on many keys.

import { ADD, decode, type Op } from "./answers";
import { Batch, FULL_BATCH_KEYS } from "./batch";
import { runJob } from "./call";
import { afterAdding } from "./errors";
import { type Answered, Exchange } from "./exchange";
import type { Handle } from "./handle";
import type { Key, Keys } from "./keys";
import type { Codes } from "./native";
import type { BulkSummary, CallOptions } from "./types";

export async function answerAll<A>(
  handle: Handle,
  op: Op<A>,
  keys: Keys,
  options?: CallOptions,
): Promise<A[]> {
  // A small call shares the client's held stream, where a large one opens its own.
  const batch = Array.isArray(keys) && keys.length < FULL_BATCH_KEYS ? Batch.of(keys) : undefined;
  if (batch && !batch.isFull) {
    const { client, target } = handle;
    const start = () => client.answerBatch(target, op.isAdd, ...batch.pack());
    return decode(op, [handle.receive(op, await runJob(start, options))]);
  }
  const batches: Codes[] = [];
  try {
    for await (const { codes } of answersOf(new Exchange(handle, op, keys, "keys", options))) {
      batches.push(codes);
    }
  } catch (error) {
    throw op.isAdd && batches.length > 0 ? afterAdding(error) : error;
  }
  return decode(op, batches);
}

export async function bulkAdd(
  handle: Handle,
  keys: Keys,
  options?: CallOptions,
): Promise<BulkSummary> {
  const exchange = new Exchange(handle, ADD, keys, "keys", options);
  let hasAdded = false;
  try {
    while (await exchange.next()) hasAdded = true;
    return exchange.summary();
  } catch (error) {
    throw hasAdded ? afterAdding(error) : error;
  } finally {
    exchange.close();
  }
}

export async function* answerStream<K extends Key, A>(
  handle: Handle,
  op: Op<A>,
  source: Keys<K>,
  options?: CallOptions,
): AsyncGenerator<[K, A], void> {
  const exchange = new Exchange(handle, op, source, "kept keys", options);
  for await (const { keys, codes } of answersOf(exchange)) {
    for (let index = 0; index < keys.length; index++) {
      yield [keys[index], op.answerOfCode[codes.charCodeAt(index)]];
    }
  }
}

export async function* answerBatches<A>(
  handle: Handle,
  op: Op<A>,
  batches: Keys<readonly Key[]>,
  options?: CallOptions,
): AsyncGenerator<A[], void> {
  for await (const { codes } of answersOf(new Exchange(handle, op, batches, "batches", options))) {
    yield decode(op, [codes]);
  }
}

async function* answersOf<K>(exchange: Exchange<K>): AsyncGenerator<Answered<K>, void> {
  try {
    for (let next = await exchange.next(); next; next = await exchange.next()) yield next;
  } finally {
    exchange.close();
  }
}
