// Keys that cross to the native part together.

import { checkedKey, INT_BYTES, type Key, roughSize, writeInt } from "./keys";
import type { PackedKeys } from "./native";

/** The SDK's limits of a full batch. */
export const FULL_BATCH_KEYS = 4096;
const FULL_BATCH_BYTES = 256 << 10;
const MOST_BYTES_PER_CHARACTER = 3;
/** In place of a length. */
const INTEGER = -1;

// The native part copies what it is given, so all batches of an ordinary size pack into these.
const sharedData = Buffer.allocUnsafeSlow(4 * FULL_BATCH_BYTES);
const sharedLengths = new Int32Array(FULL_BATCH_KEYS);

export class Batch {
  #keys: Key[] = [];
  #roughBytes = 0;
  #isAllText = true;

  static of(keys: Iterable<unknown>): Batch {
    const batch = new Batch();
    for (const key of keys) batch.push(key);
    return batch;
  }

  get length(): number {
    return this.#keys.length;
  }

  get isFull(): boolean {
    return this.#keys.length >= FULL_BATCH_KEYS || this.#roughBytes >= FULL_BATCH_BYTES;
  }

  /** Gives the key, as a copy if it is bytes. Throws, and changes nothing, if it is no key. */
  push(value: unknown): Key {
    const key = checkedKey(value);
    this.#keys.push(key);
    this.#roughBytes += roughSize(key);
    if (typeof key !== "string") this.#isAllText = false;
    return key;
  }

  /** Takes `keys` from `start` until it is full, and gives the index of the next. It must be empty. */
  fillFrom(keys: readonly unknown[], start: number): number {
    // Text is taken as a slice, which is several times faster than a push for each key.
    const end = Math.min(keys.length, start + FULL_BATCH_KEYS);
    let next = start;
    let characters = 0;
    for (; next < end && characters < FULL_BATCH_BYTES; next++) {
      const key = keys[next];
      if (typeof key !== "string" || !key.isWellFormed()) break;
      characters += key.length;
    }
    this.#keys = keys.slice(start, next) as string[];
    this.#roughBytes = characters;
    while (next < keys.length && !this.isFull) this.push(keys[next++]);
    return next;
  }

  /** The keys' bytes end to end, and their lengths. They last until the next batch is packed. */
  pack(): PackedKeys {
    const room = this.#roughBytes * MOST_BYTES_PER_CHARACTER;
    const data = room <= sharedData.length ? sharedData : Buffer.allocUnsafeSlow(room);
    const count = this.length;
    const lengths = count <= FULL_BATCH_KEYS ? sharedLengths : new Int32Array(count);
    const size = this.#packAscii(data, lengths) ?? this.#packEach(data, lengths);
    return [new Uint8Array(data.buffer, 0, size), lengths.subarray(0, count)];
  }

  /** Encodes all keys at once, which is several times faster. Gives up unless all are ASCII. */
  #packAscii(data: Buffer, lengths: Int32Array): number | undefined {
    if (!this.#isAllText) return undefined;
    const keys = this.#keys as string[];
    const size = data.write(keys.join(""));
    if (size !== this.#roughBytes) return undefined;
    for (let index = 0; index < keys.length; index++) lengths[index] = keys[index].length;
    return size;
  }

  #packEach(data: Buffer, lengths: Int32Array): number {
    let size = 0;
    this.#keys.forEach((key, index) => {
      if (typeof key === "string") {
        lengths[index] = data.write(key, size);
      } else if (typeof key === "object") {
        data.set(key, size);
        lengths[index] = key.length;
      } else {
        writeInt(key, data, size);
        lengths[index] = INTEGER;
      }
      size += lengths[index] === INTEGER ? INT_BYTES : lengths[index];
    });
    return size;
  }
}
