// The classes of the native part, whose source is in ../src.

import { join } from "node:path";

import type { BulkSummary } from "./types";

/** The number of a job whose value will be a `T`. */
export type Job<T> = number & { readonly value?: T };
/** One character a key, as in answers.ts. */
export type Codes = string;
export type Target = readonly [name: string, isLocal: boolean];
export type PackedKeys = [data: Uint8Array, lengths: Int32Array];

export type OnOutcome = (
  job: number,
  value: unknown,
  errorsJson: string | null,
  overCapacity: number | null,
) => void;

export interface Bridge {
  client(): Client;
  cancel(job: number): void;
}

export interface Client {
  connect(settings: string): Job<null>;
  isLocal(): boolean;
  close(): void;
  call(isLocal: boolean, request: string): Job<string>;
  callFilter(target: Target, request: string): Job<string>;
  answerEach(target: Target, isAdd: boolean, ...keys: PackedKeys): Job<Codes>;
  answerBatch(target: Target, isAdd: boolean, ...keys: PackedKeys): Job<Codes>;
  pipeline(target: Target, isAdd: boolean): Pipeline;
  searcher(isLocal: boolean, request: string): Searcher;
  upload(request: string, ...expected: PackedKeys): Upload;
  download(target: Target): Download;
  copy(target: Target): LiveCopy;
  follower(target: Target, request: string): Follower;
}

/** It answers null where the server must be asked. */
export interface LiveCopy {
  start(request: string): Job<null>;
  tryText(key: string): boolean | null;
  tryBatch(...keys: PackedKeys): Codes | null;
  ageMs(): number | null;
  sizeBytes(): number;
  /** As the errors of a job. */
  problem(): string | null;
  close(): void;
}

export interface Follower {
  nextStatus(): Job<string>;
  close(): void;
}

export interface Pipeline {
  send(...keys: PackedKeys): void;
  isFull(): boolean;
  nextAnswers(): Job<Codes>;
  summary(): BulkSummary;
  close(): void;
}

export interface Searcher {
  /** After the last batch it gives all that was found. */
  ask(isLast: boolean, ...keys: PackedKeys): Job<string | null>;
  close(): void;
}

export interface Upload {
  write(piece: Uint8Array): Job<null>;
  finish(): Job<string>;
  close(): void;
}

export interface Download {
  /** Gives the file's length. */
  start(request: string): Job<string>;
  nextPiece(): Job<Buffer | null>;
  close(): void;
}

/** Loads the native part, and starts its thread. */
export function openBridge(onOutcome: OnOutcome): Bridge {
  const addon = { exports: {} as { Bridge: new (onOutcome: OnOutcome) => Bridge } };
  process.dlopen(addon, join(__dirname, "..", "bloomsmith.node"));
  return new addon.exports.Bridge(onOutcome);
}
