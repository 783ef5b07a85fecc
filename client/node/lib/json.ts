// Requests and replies cross as JSON, where names are in snake case and times in seconds.

import { invalid } from "./errors";

export function toRequest(fields: object): string {
  return JSON.stringify(toWireFields(fields));
}

/** What does not apply is left out. */
export function fromReply<T>(json: string): T {
  return JSON.parse(json, (_, value: unknown) => {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    const given = Object.entries(value).filter(([, field]) => field !== null);
    return Object.fromEntries(given.map(fromWireField));
  }) as T;
}

/** Spells the names in a message about an option as the caller would write them. */
export function withJsNames(message: string): string {
  const isAboutOption = /^(unknown field|the option) `/.test(message);
  return isAboutOption ? message.replace(/(?<=`)\w+/g, jsName) : message;
}

function toWireFields(fields: object): object {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(toWireField));
}

function toWireField([name, value]: [string, unknown]): [string, unknown] {
  // JSON would turn these into null, and so into the default.
  if (typeof value === "number" && !Number.isFinite(value)) throw invalid(`${name} is ${value}`);
  const wireName = wireNameOf(name);
  if (value === null) return [wireName, null];
  if (name === "seed") return [wireName, (value as bigint).toString()];
  const isNested = (name === "spec" || name === "policy") && typeof value === "object";
  if (isNested) return [wireName, toWireFields(value)];
  const plain = typeof value === "bigint" ? Number(value) : value;
  if (!name.endsWith("Ms")) return [wireName, plain];
  if (typeof plain !== "number") throw invalid(`${name} must be a number`);
  return [wireName, plain / 1000];
}

function fromWireField([name, value]: [string, unknown]): [string, unknown] {
  if (name === "seed") return [name, BigInt(value as string)];
  if (name.endsWith("_at")) return [jsName(name), new Date(Math.round(Number(value) * 1000))];
  return [jsName(name), name.endsWith("_seconds") ? Math.round(Number(value) * 1000) : value];
}

function wireNameOf(name: string): string {
  return name.replace(/Ms$/, "Seconds").replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function jsName(wireName: string): string {
  const inMs = wireName.replace(/_(seconds|millis)$/, "_ms");
  return inMs.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}
