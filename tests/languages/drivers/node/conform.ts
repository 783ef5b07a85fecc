// Does each line of standard input through the library, as ../../README.md describes.

import { createInterface } from "node:readline";

import {
  BloomsmithError,
  type CallOptions,
  type Client,
  composite,
  connect,
  type Key,
  type SearchOptions,
} from "bloomsmith";

import { Load } from "./load.js";

interface JsonKey {
  text?: string;
  hex?: string;
  int?: string;
  parts?: [JsonKey, JsonKey, ...JsonKey[]];
}

/** Each action has only some of these. */
interface Command {
  do: string;
  server?: string;
  retries?: number;
  name: string;
  capacity: number;
  fp_rate: number;
  key_type?: "int64";
  window_ms?: number;
  prefix: string;
  names?: string[];
  allow_missing?: boolean;
  any_only?: boolean;
  new_name: string;
  replace: boolean;
  source: string;
  peer?: string;
  key: JsonKey;
  keys: JsonKey[];
  timeout_ms?: number;
  cancel_after_ms?: number;
  local?: boolean;
  calls: Command[];
  count: number;
  modulo: number;
  width: number;
  callers: number;
}

let client: Client;
let load: Load;
let produced = 0;

function toKey({ text = "", hex, int, parts }: JsonKey): Key {
  if (hex !== undefined) return Buffer.from(hex, "hex");
  if (int !== undefined) return BigInt(int);
  if (parts === undefined) return text;
  const [first, second, ...rest] = parts.map(toKey);
  return composite(first, second, ...rest);
}

function letter(answer: string | boolean): string {
  if (typeof answer === "string") return answer[0];
  return answer ? "y" : "-";
}

function bulkKey(index: number, { modulo, width }: Command): string {
  return String(index % modulo).padStart(width, "0");
}

function* bulkKeys(command: Command): Generator<string> {
  for (produced = 0; produced < command.count;) yield bulkKey(produced++, command);
}

async function spell(
  command: Command,
  answers: AsyncIterable<[string, string | boolean]>,
): Promise<string> {
  let letters = "";
  for await (const [key, answer] of answers) {
    if (key !== bulkKey(letters.length, command)) throw new Error("an answer has another's key");
    letters += letter(answer);
  }
  return letters;
}

function limitsOf({ timeout_ms: timeoutMs, cancel_after_ms: patience }: Command): CallOptions {
  return { timeoutMs, signal: patience === undefined ? undefined : AbortSignal.timeout(patience) };
}

function searchOptionsOf(command: Command): SearchOptions {
  const { names, prefix, allow_missing: allowMissing } = command;
  return { ...(names ? { names } : { prefix }), allowMissing, ...limitsOf(command) };
}

async function searchAll(command: Command): Promise<object> {
  const options = { ...searchOptionsOf(command), anyOnly: command.any_only };
  const found = await client.searchAll(command.keys.map(toKey), options);
  return {
    maybe: found.maybe.map(letter).join(""),
    filters: found.filters,
    missing: found.missing,
    filter_count: found.filterCount,
    estimated_fp_rate: found.estimatedFpRate,
  };
}

async function oneKey(command: Command): Promise<string> {
  let filter = client.filter(command.name);
  if (command.local) filter = filter.withConsistency("local");
  const options = limitsOf(command);
  const key = toKey(command.key);
  return letter(
    await (command.do === "add" ? filter.add(key, options) : filter.contains(key, options)),
  );
}

async function run(command: Command): Promise<unknown> {
  if (command.do === "connect") {
    client = await connect({ server: command.server, retries: command.retries });
    return;
  }
  const filter = client.filter(command.name ?? "");
  switch (command.do) {
    case "create": {
      const { capacity, fp_rate: fpRate, key_type: keyType, window_ms: windowMs } = command;
      return void (await client.create(command.name, { capacity, fpRate, keyType, windowMs }));
    }
    case "info": {
      const { name, uid, spec, estimatedCount, partCount } = await filter.info();
      const counts = { capacity: spec.capacity, estimated_count: estimatedCount };
      return { name, uid, part_count: partCount, ...counts };
    }
    case "list":
      return (await client.list(command.prefix)).map((info) => info.name);
    case "clear":
      return void (await filter.clear());
    case "delete":
      return filter.delete();
    case "rename":
      return void (await filter.rename(command.new_name, { replace: command.replace }));
    case "merge":
      return (await filter.merge(command.source, { peer: command.peer })).estimatedCount;
    case "add":
    case "contains":
      return oneKey(command);
    case "add_all":
      return (await filter.addAll(command.keys.map(toKey))).map(letter).join("");
    case "contains_all":
      return (await filter.containsAll(command.keys.map(toKey))).map(letter).join("");
    case "search": {
      const atLevel = command.local ? client.withConsistency("local") : client;
      return atLevel.search(toKey(command.key), searchOptionsOf(command));
    }
    case "search_all":
      return searchAll(command);
    case "together":
      return Promise.all(command.calls.map(reply));
    case "bulk_add": {
      const { keyCount, newCount, uncertain } = await filter.bulkAdd(bulkKeys(command));
      return { key_count: keyCount, new_count: newCount, uncertain };
    }
    case "add_stream":
      return spell(command, filter.addStream(bulkKeys(command)));
    case "contains_stream":
      return spell(command, filter.containsStream(bulkKeys(command)));
    case "produced":
      return produced;
    case "start_load":
      return void (load = new Load(filter, command.prefix, command.callers));
    case "stop_load":
      return load.stop();
  }
  throw new Error(`unknown action ${command.do}`);
}

async function reply(command: Command): Promise<object> {
  try {
    return { ok: (await run(command)) ?? null };
  } catch (error) {
    if (!(error instanceof BloomsmithError)) throw error;
    const { kind, message, retryable, uncertain } = error;
    return { error: kind, message, retryable, uncertain };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await reply(JSON.parse(line) as Command)));
}
