// The TypeScript driver. ../../drive describes its commands.

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { unary, upload } from "../../../../client/examples/typescript/dist/calls.js";
import { connect } from "../../../../client/examples/typescript/dist/connect.js";
import * as pb from "../../../../client/examples/typescript/dist/gen/bloomsmith/v1/filter_service.js";
import { bit, pack, readBatches } from "../../../../client/examples/typescript/dist/keys.js";
import { bitmaps, measure, split } from "./timing.js";

const bytes = (...keys: (string | number[])[]) => keys.map((key) => Buffer.from(key));
const KEYS = bytes("", " a b ", "Grüße, café", "🌸", [0x00, 0xff], "k".repeat(65536));
const NEAR_KEYS = bytes(" ", "a b", "Grüße, cafe\u0301", "🌹", [0x00], "k".repeat(65535));
const INTS = [-1n, 2n ** 53n + 1n, 2n ** 63n - 1n];
const NEAR_INTS = [2n ** 32n - 1n, 2n ** 53n, -(2n ** 63n)];

const [command, ...args] = process.argv.slice(2);
const client = await connect();
const add = client.add.bind(client);

function show(answers: boolean[]): void {
  console.log(answers.map(Number).join(""));
}

function forms(name: string, keys: Uint8Array[], ints: bigint[]) {
  return [
    { name: `${name}:plain`, batch: { keys } },
    { name: `${name}:packed`, batch: pack(keys) },
    { name: `${name}:ints`, batch: { ints } },
  ];
}

async function stream([call, name, size, path, pace]: string[]): Promise<void> {
  const keys: Uint8Array[] = [];
  for await (const batch of readBatches(path)) keys.push(...batch);
  const batches = [...split(keys, Number(size))];
  if (call === "bulk") {
    const total = await upload<pb.BulkAddRequest, pb.BulkAddResponse>(
      (done) => client.bulkAdd(done),
      batches.map((batch) => pb.BulkAddRequest.create({ name, batch: pack(batch) })),
    );
    console.log(`${total.keyCount} ${total.newCount}`);
    return;
  }
  let number = 0;
  for await (const bitmap of bitmaps(client, name, call === "add", batches)) {
    if (pace === "slow" && number % 1000 === 0) await setTimeout(number === 0 ? 2000 : 10);
    show(batches[number++].map((_, i) => bit(bitmap, i)));
  }
}

if (command === "add-samples") {
  for (const form of forms(args[0], KEYS, INTS)) {
    show((await unary(add, pb.AddRequest.create(form))).isNew);
  }
} else if (command === "find-samples") {
  for (const form of forms(args[0], [...KEYS, ...NEAR_KEYS], [...INTS, ...NEAR_INTS])) {
    show((await unary(client.contains.bind(client), pb.ContainsRequest.create(form))).maybe);
  }
} else if (command === "add-lines") {
  for await (const line of createInterface({ input: process.stdin })) {
    const request = pb.AddRequest.create({ name: args[0], batch: pack(bytes(line)) });
    const reply = await unary(add, request);
    show([reply.isNew[0] || reply.uncertain]);
  }
} else if (command === "time") {
  await measure(client, args);
} else {
  await stream(args);
}
client.close();
