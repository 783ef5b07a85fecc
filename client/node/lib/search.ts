// Asking many filters at once.

import { Readable } from "node:stream";

import { Batch } from "./batch";
import { Call } from "./call";
import { invalid } from "./errors";
import { toRequest } from "./json";
import { checkCollection, type Key, type Keys } from "./keys";
import { splitOptions } from "./limits";
import type { Client } from "./native";
import type { Found, SearchAllOptions, SearchOptions } from "./types";

/** It has each filter's name once, with the positions of its keys. */
type Reply = Omit<Found, "filters"> & { matches: [name: string, positions: number[]][] };

export async function searchOne(
  client: Client,
  isLocal: boolean,
  key: Key,
  options: SearchOptions,
): Promise<string[]> {
  if ((options as SearchAllOptions | undefined)?.anyOnly) {
    throw invalid("search gives names, so anyOnly is an option of searchAll alone");
  }
  return (await searchAll(client, isLocal, [key], options)).filters[0];
}

export async function searchAll(
  client: Client,
  isLocal: boolean,
  keys: Keys,
  options: SearchAllOptions,
): Promise<Found> {
  checkCollection(keys);
  const [limits, fields] = splitOptions(options);
  const request = toRequest(fields);
  const call = new Call(limits);
  const searcher = client.searcher(isLocal, request);
  const batches = batchesOf(keys);
  try {
    for (;;) {
      const batch = (await call.wait(batches.next())).value ?? new Batch();
      const { value } = await call.run(() => searcher.ask(!batch.isFull, ...batch.pack()));
      if (value !== null) return toFound(JSON.parse(value) as Reply, options);
    }
  } finally {
    call.end();
    searcher.close();
    // Not awaited, since the source may be stuck in a read.
    batches.return(undefined).catch(() => undefined);
    // An idle stream would hold the process open.
    if (keys instanceof Readable) keys.destroy();
  }
}

/** All are full but the last. */
async function* batchesOf(keys: Keys): AsyncGenerator<Batch, undefined> {
  let batch = new Batch();
  if (Symbol.asyncIterator in keys) {
    for await (const key of keys) {
      batch.push(key);
      if (!batch.isFull) continue;
      yield batch;
      batch = new Batch();
    }
  } else {
    // `for await` would cost a promise a key.
    for (const key of keys) {
      batch.push(key);
      if (!batch.isFull) continue;
      yield batch;
      batch = new Batch();
    }
  }
  yield batch;
}

function toFound({ matches, ...found }: Reply, { anyOnly }: SearchAllOptions): Found {
  const filters = anyOnly ? [] : found.maybe.map((): string[] => []);
  for (const [name, positions] of matches) {
    for (const position of positions) filters[position].push(name);
  }
  return { ...found, filters };
}
