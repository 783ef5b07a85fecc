// Which values are keys.

import { Interface } from "node:readline";
import { Readable } from "node:stream";
import { ReadableStream } from "node:stream/web";
import { isUint8Array } from "node:util/types";

import { invalid } from "./errors";

/** Text or bytes, or an integer for a filter whose key type is `int64`. */
export type Key = string | Uint8Array | number | bigint;
/** `object` keeps out a single string, whose characters are not meant as keys. */
export type Keys<K = Key> = (Iterable<K> | AsyncIterable<K>) & object;

export const INT_BYTES = 8;
const PART_LENGTH_BYTES = 4;
const LEAST_INT = -(2n ** 63n);
const GREATEST_INT = 2n ** 64n - 1n;

/** One byte key of several parts, equal to the same tuple in every other language. */
export function composite(...parts: [Key, Key, ...Key[]]): Uint8Array {
  if (parts.length < 2) throw invalid("a composite key needs at least two parts");
  const pieces = parts.flatMap((part) => {
    const bytes = bytesOf(checkedKey(part));
    const length = Buffer.alloc(PART_LENGTH_BYTES);
    length.writeUInt32LE(bytes.length);
    return [length, bytes];
  });
  return Buffer.concat(pieces);
}

/** Bytes are copied, since the caller may fill its buffer again before they are sent. */
export function checkedKey(key: unknown): Key {
  if (typeof key === "string") {
    if (key.isWellFormed()) return key;
    throw invalid("a key has a lone surrogate, which UTF-8 cannot hold");
  }
  if (typeof key === "number") {
    if (Number.isSafeInteger(key)) return key;
    throw invalid("a number is a key only if it is a safe integer: use a bigint or a string");
  }
  if (typeof key === "bigint") {
    if (key >= LEAST_INT && key <= GREATEST_INT) return key;
    throw invalid("an integer key must be from -2^63 to 2^64 - 1");
  }
  if (isUint8Array(key)) return Buffer.from(key);
  if (Array.isArray(key)) {
    throw invalid("an array is not a key: use addAll or containsAll, or composite(...parts)");
  }
  const type = key === null ? "null" : typeof key;
  throw invalid(`a key must be a string, a Uint8Array or an integer, not ${type}`);
}

/** Refuses what can be iterated, but not by key. */
export function checkCollection(keys: unknown): void {
  if (typeof keys === "string" || keys instanceof String || isUint8Array(keys)) {
    throw invalid("expected a collection of keys, not one key: put it in an array");
  }
  if (keys instanceof Readable && !keys.readableObjectMode) {
    throw invalid("a stream of bytes has no keys: split it, as with readline.createInterface");
  }
  if (keys instanceof ReadableStream) {
    throw invalid("a web stream is not cut into keys: split it, or if it is, give its values()");
  }
  if (keys instanceof Interface && (keys as { input?: Readable }).input?.readableDidRead) {
    throw invalid(
      "this readline has already dropped lines: create it with no await before its use",
    );
  }
  const isObject = typeof keys === "object" && keys !== null;
  if (!isObject || !(Symbol.iterator in keys || Symbol.asyncIterator in keys)) {
    throw invalid("expected an iterable of keys");
  }
}

/** Within a factor of three of its size in bytes. */
export function roughSize(key: Key): number {
  return typeof key === "string" || typeof key === "object" ? key.length : INT_BYTES;
}

export function writeInt(key: number | bigint, buffer: Buffer, offset: number): void {
  if (typeof key === "bigint") {
    buffer.writeBigInt64LE(BigInt.asIntN(64, key), offset);
  } else {
    buffer.writeUInt32LE(key >>> 0, offset);
    buffer.writeInt32LE(Math.floor(key / 2 ** 32), offset + 4);
  }
}

function bytesOf(key: Key): Uint8Array {
  if (typeof key === "string") return Buffer.from(key);
  if (typeof key === "object") return key;
  const bytes = Buffer.alloc(INT_BYTES);
  writeInt(key, bytes, 0);
  return bytes;
}
