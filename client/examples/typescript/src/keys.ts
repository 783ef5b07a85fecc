// Keys on their way to the server, and answers on their way back.

import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";

import type { Batch } from "./gen/bloomsmith/v1/batch.js";

const BATCH_BYTES = 64 << 10;

/** Makes a key of each line that is not empty, without its ending or a byte order mark. */
export async function* readBatches(path: string): AsyncGenerator<Uint8Array[]> {
  // Latin-1 keeps every byte as it is.
  const lines = createInterface({ input: createReadStream(path, "latin1"), crlfDelay: Infinity });
  let batch: Uint8Array[] = [];
  let size = 0;
  let first = true;
  for await (const line of lines) {
    const key = first ? line.replace(/^\xEF\xBB\xBF/, "") : line;
    first = false;
    if (key) {
      batch.push(Buffer.from(key, "latin1"));
      size += key.length + 1;
    }
    if (size >= BATCH_BYTES) {
      yield batch;
      [batch, size] = [[], 0];
    }
  }
  if (batch.length > 0) yield batch;
}

export function pack(keys: Uint8Array[]): Batch {
  const data = Buffer.concat(keys);
  const packed =
    data.length > 0 && keys.every((key) => key.length === keys[0].length)
      ? { data, width: keys[0].length, lengths: [] }
      : { data, width: 0, lengths: keys.map((key) => key.length) };
  return { packed, keys: [], ints: [] };
}

/** The answer for one key of a batch. */
export function bit(bitmap: Uint8Array, index: number): boolean {
  return ((bitmap[index >> 3] >> (index & 7)) & 1) === 1;
}
