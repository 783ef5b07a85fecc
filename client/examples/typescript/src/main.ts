// A tour of bloomsmith. The argument is a text file with one key a line.

import type { ServiceError } from "@grpc/grpc-js";

import { exchange, unary, upload } from "./calls.js";
import { connect } from "./connect.js";
import { ErrorReason } from "./gen/bloomsmith/v1/error.js";
import { KeyType } from "./gen/bloomsmith/v1/filter.js";
import * as pb from "./gen/bloomsmith/v1/filter_service.js";
import { ErrorInfo } from "./gen/google/rpc/error_details.js";
import { Status } from "./gen/google/rpc/status.js";
import { bit, pack, readBatches } from "./keys.js";

if (process.argv.length !== 3) {
  console.error("usage: run FILE");
  process.exit(1);
}
const client = await connect();
const add = client.add.bind(client);
const contains = client.contains.bind(client);

async function create(name: string, keyType: KeyType): Promise<void> {
  const spec = { capacity: 1_000_000n, fpRate: 1e-6, keyType };
  await unary(client.createFilter.bind(client), pb.CreateFilterRequest.create({ name, spec }));
}

async function addAndQuery(name: string): Promise<void> {
  await create(name, KeyType.KEY_TYPE_BYTES);
  const text = (keys: string[]) => ({ keys: keys.map((key) => Buffer.from(key)) });
  const added = await unary(add, pb.AddRequest.create({ name, batch: text(["alice", "bob"]) }));
  console.log(`added 2 keys: ${added.newCount} new`);

  const users = ["alice", "mallory"];
  const { maybe } = await unary(contains, pb.ContainsRequest.create({ name, batch: text(users) }));
  users.forEach((user, i) => console.log(`${user}: ${maybe[i] ? "maybe" : "no"}`));
}

async function integers(name: string): Promise<void> {
  await create(name, KeyType.KEY_TYPE_INT64);
  // As numbers, these two would be the same key.
  const ints = [2n ** 53n + 1n, 2n ** 53n];
  await unary(add, pb.AddRequest.create({ name, batch: { ints: [ints[0]] } }));
  const { maybe } = await unary(contains, pb.ContainsRequest.create({ name, batch: { ints } }));
  ints.forEach((key, i) => console.log(`${key}: ${maybe[i] ? "maybe" : "no"}`));
}

async function load(name: string, path: string): Promise<void> {
  await create(name, KeyType.KEY_TYPE_BYTES);
  async function* requests(): AsyncGenerator<pb.BulkAddRequest> {
    for await (const keys of readBatches(path)) {
      yield pb.BulkAddRequest.create({ name, batch: pack(keys) });
    }
  }
  const reply = await upload<pb.BulkAddRequest, pb.BulkAddResponse>(
    (done) => client.bulkAdd(done),
    requests(),
  );
  console.log(`loaded ${reply.keyCount} keys: ${reply.newCount} new`);
}

/**
 * Yields the lines that were not seen before, a batch at a time.
 *
 * It adds far ahead of its consumer, so a crash or an early exit loses keys.
 * To lose none, see "Deduplicate a queue" in bloomsmith's docs/recipes.md.
 */
async function* dedup(name: string, path: string): AsyncGenerator<Uint8Array[]> {
  await create(name, KeyType.KEY_TYPE_BYTES);
  const unanswered: Uint8Array[][] = [];
  async function* requests(): AsyncGenerator<pb.AddStreamRequest> {
    for await (const keys of readBatches(path)) {
      unanswered.push(keys);
      yield pb.AddStreamRequest.create({ name, batch: pack(keys), bitmap: true });
    }
  }
  for await (const reply of exchange(client.addStream(), requests())) {
    // After a retry, "seen" may be the first try's doing. A repeat is better than a loss.
    yield unanswered.shift()!.filter((_, i) => bit(reply.isNewBitmap, i) || reply.uncertain);
  }
}

async function merge(name: string, source: string): Promise<void> {
  const request = pb.MergeRequest.create({ name, source });
  const { report } = await unary(client.merge.bind(client), request);
  console.log(`merged: about ${report?.estimatedCount} keys`);
}

/** The name of an ErrorReason, or undefined if the error is not the server's. */
function reason(error: unknown): string | undefined {
  const [status] = (error as Partial<ServiceError>).metadata?.get("grpc-status-details-bin") ?? [];
  if (!Buffer.isBuffer(status)) return undefined;
  return Status.decode(status)
    .details.filter((detail) => detail.typeUrl.endsWith("/google.rpc.ErrorInfo"))
    .map((detail) => ErrorInfo.decode(detail.value))
    .find((info) => info.domain === "bloomsmith")?.reason;
}

async function typedError(name: string): Promise<void> {
  try {
    await unary(client.getFilter.bind(client), pb.GetFilterRequest.create({ name }));
  } catch (error) {
    if (reason(error) !== ErrorReason[ErrorReason.ERROR_REASON_FILTER_NOT_FOUND]) throw error;
    console.log(`${name}: ${reason(error)}`);
  }
}

try {
  const path = process.argv[2];
  await addAndQuery("typescript:users");
  await integers("typescript:ids");
  await load("typescript:lines", path);
  let passed = 0;
  for await (const keys of dedup("typescript:seen", path)) passed += keys.length;
  console.log(`deduplicated: ${passed} passed`);
  await merge("typescript:lines", "typescript:users");
  await typedError("typescript:missing");
} finally {
  client.close();
}
