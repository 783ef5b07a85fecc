// Waiting for native jobs.

import { setInterval } from "node:timers";

import { BloomsmithError, type ErrorFields } from "./errors";
import { withJsNames } from "./json";
import { type Bridge, type Job, openBridge } from "./native";

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Outcome<T> {
  value: T;
  /** Of the calls that failed alone, in order. */
  errors: BloomsmithError[];
  overCapacity: number | undefined;
}

export interface Waiter<T> {
  resolve(outcome: Outcome<T>): void;
  reject(error: BloomsmithError): void;
}

const waiters = new Map<number, Waiter<unknown>>();
/** Holds the event loop open while any job has a waiter. */
const keepAlive = setInterval(() => undefined, LONGEST_TIMER_MS).unref();
let opened: Bridge | undefined;

export function bridge(): Bridge {
  opened ??= openBridge(deliver);
  return opened;
}

export function awaitJob<T>(job: Job<T>, waiter: Waiter<T>): void {
  waiters.set(job, waiter);
  keepAlive.ref();
}

/** Its waiter is never told. */
export function cancelJob(job: number): void {
  if (takeWaiter(job)) bridge().cancel(job);
}

function takeWaiter(job: number): Waiter<unknown> | undefined {
  const waiter = waiters.get(job);
  waiters.delete(job);
  if (waiters.size === 0) keepAlive.unref();
  return waiter;
}

function deliver(job: number, value: unknown, json: string | null, rate: number | null): void {
  const waiter = takeWaiter(job);
  const errors = parseErrors(json);
  if (value === null && errors.length > 0) waiter?.reject(errors[0]);
  else waiter?.resolve({ value, errors, overCapacity: rate ?? undefined });
}

export function parseErrors(json: string | null): BloomsmithError[] {
  return json === null ? [] : (JSON.parse(json) as ErrorFields[]).map(toError);
}

function toError(fields: ErrorFields): BloomsmithError {
  return new BloomsmithError({ ...fields, message: withJsNames(fields.message) });
}
