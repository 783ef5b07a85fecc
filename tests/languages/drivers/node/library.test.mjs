// What is particular to Node. tests/languages/test_node.py runs it, with a server.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough, Readable, Writable } from "node:stream";
import { test } from "node:test";
import { clearTimeout, setTimeout } from "node:timers";
import { URL } from "node:url";
import { Worker } from "node:worker_threads";

import { connect } from "bloomsmith";

const client = await connect();
const create = (name, spec) => client.create(name, { capacity: 100_000, fpRate: 1e-12, ...spec });
const INVALID = { kind: "invalid_request", uncertain: false };
const HOUR_MS = 3_600_000;
const golden = (path) => new URL(`../../../../filter/tests/filter/golden/${path}`, import.meta.url);

test("what would lose precision or meaning is no key", async () => {
  const ints = await create("ints", { keyType: "int64" });
  for (const wrong of [2 ** 53, 1.5, NaN, 2n ** 64n, -(2n ** 63n) - 1n, true, null, "\ud800"]) {
    await assert.rejects(ints.add(wrong), INVALID);
  }
  await assert.rejects(ints.addAll("abc"), INVALID);
  await assert.rejects(ints.bulkAdd(Readable.from([Buffer.of(1)], { objectMode: false })), INVALID);
  const numbers = [-1, 2 ** 53 - 1, -(2 ** 32) - 1];
  await ints.addAll(numbers);
  assert.deepEqual(await ints.containsAll(numbers.map(BigInt)), [true, true, true]);
});

test("a copy answers for every kind of key, follows adds, and ends with its client", async () => {
  const own = await connect();
  const filter = await create("copied");
  await filter.addAll(["a", "é", Buffer.of(255)]);
  const copy = await own.filter("copied").copy({ maxStalenessMs: HOUR_MS });
  assert.equal(copy.sizeBytes, (await filter.info()).sizeBytes);
  assert.ok(copy.ageMs >= 0 && copy.problem === undefined);
  const keys = ["a", "é", Buffer.of(255), "b"];
  const expected = [true, true, true, false];
  assert.deepEqual(await Promise.all(keys.map((key) => copy.contains(key))), expected);
  assert.deepEqual(await copy.containsAll(new Set(keys)), expected);
  assert.equal((await copy.containsAll(Array(10_000).fill("b"))).length, 10_000);
  await assert.rejects(copy.contains(1), { kind: "wrong_key_type" });
  await assert.rejects(copy.contains("\ud800"), INVALID);

  await assert.rejects(copy.containsAll(["a", 1]), { kind: "wrong_key_type" });
  await filter.add("b");
  while (!(await copy.contains("b"))) await new Promise((done) => setTimeout(done, 5));
  own.close();
  await assert.rejects(copy.contains("a"), { kind: "closed" });
  await assert.rejects(filter.copy({ maxStalenessMs: 1000, maxBytes: 9 }), /max_bytes is 9/);
  for (const bad of [undefined, {}, 1000]) await assert.rejects(filter.copy(bad), /maxStalenessMs/);
  // One that is left open does not keep the process running.
  await filter.copy({ maxStalenessMs: 1000 });
});

test("a follower yields its lag until its loop or its time ends", async () => {
  await (await create("followed")).add("a");
  const target = await create("follower", { capacity: 10 });
  for await (const { lagMs } of target.follow("followed", { stack: true })) {
    if (lagMs !== undefined) break;
  }
  assert.equal(await target.contains("a"), true);
  const drain = async (statuses) => {
    for await (const status of statuses) assert.equal(status.problem, undefined);
  };
  await assert.rejects(drain(target.follow("none")), { kind: "filter_not_found" });
  const limited = target.follow("followed", { stack: true, timeoutMs: 200 });
  await assert.rejects(drain(limited), { kind: "timeout" });
});

test("a source that would give the wrong keys is refused", async () => {
  const filter = await create("sources");
  const lines = () => createInterface({ input: Readable.from(["a\nb\n"]) });
  await assert.rejects(filter.bulkAdd(Readable.toWeb(Readable.from(["a\nb\n"]))), INVALID);
  const begun = lines();
  await once(begun, "line");
  await assert.rejects(filter.bulkAdd(begun), INVALID);
  assert.deepEqual(await filter.addAll(lines()), ["new", "new"]);
});

test("an error after keys were added is uncertain", async () => {
  const filter = await create("partly");
  await assert.rejects(filter.addAll(new Set(["a", 1.5])), { uncertain: true });
  await assert.rejects(filter.bulkAdd(["b", null]), { uncertain: true });
  await assert.rejects(filter.addAll(["c", null]), INVALID);
  assert.deepEqual(await filter.containsAll(["a", "b", "c"]), [true, true, false]);
});

test("a long array has the keys that it has one by one", async () => {
  const filter = await create("long", { capacity: 100_000, fpRate: 1e-9 });
  const keys = Array.from({ length: 3 * 4096 }, (_, index) => `key ${index}`);
  Object.assign(keys, { 4095: "é", 4096: Buffer.of(255), 9000: "x".repeat(300_000) });
  assert.equal((await filter.bulkAdd(keys)).newCount, keys.length);
  assert.ok((await Promise.all(keys.map((key) => filter.contains(key)))).every(Boolean));
  // Joined, the two halves would make a pair.
  await assert.rejects(filter.containsAll([...keys, "\ud83c", "\udf38"]), INVALID);
});

test("a source may fill one buffer again and again", async () => {
  const filter = await create("reused");
  function* reusing() {
    const buffer = Buffer.alloc(1);
    for (let byte = 0; byte < 3; byte++) yield buffer.fill(byte);
  }
  const answered = [];
  for await (const [key, added] of filter.addStream(reusing())) answered.push(`${key[0]} ${added}`);
  assert.deepEqual(answered, ["0 new", "1 new", "2 new"]);
});

test("a key of a stream does not wait for later ones", async () => {
  const source = new PassThrough({ objectMode: true });
  const answers = (await create("slow")).addStream(source);
  for (const added of ["new", "seen"]) {
    source.write("a");
    assert.deepEqual((await answers.next()).value, ["a", added]);
  }
  await answers.return();
  assert.ok(source.destroyed);
});

test("files come and go, and a failed one changes nothing", async (context) => {
  const directory = await mkdtemp(join(tmpdir(), "bloomsmith-"));
  context.after(() => rm(directory, { recursive: true }));
  const path = join(directory, "file");
  const original = await create("original", { capacity: 300_000, seed: 2n ** 64n - 1n });
  await original.add("a");
  const length = await original.export(path);
  await assert.rejects(client.filter("none").export(path), { kind: "filter_not_found" });
  const file = await readFile(path);
  assert.deepEqual([file.length, await readdir(directory)], [length, ["file"]]);

  assert.equal((await client.import("from-path", path)).spec.seed, 2n ** 64n - 1n);
  await client.import("from-stream", await original.exportStream());
  for (const name of ["from-path", "from-stream"]) {
    assert.equal(await client.filter(name).digest(), await original.digest());
  }
  await assert.rejects(client.import("broken", file.subarray(0, -1)), { kind: "invalid_file" });
  async function* failing() {
    yield file;
    throw new Error("the disk is gone");
  }
  await assert.rejects(client.import("broken", failing()), { kind: "io" });
  assert.deepEqual(await client.list("broken"), []);
});

test("a deadline and a signal cover a file's other end", async () => {
  const filter = await create("stalled", { capacity: 10 });
  // It holds the event loop open, as a real destination would.
  let stall;
  const destination = new Writable({
    write: (_piece, _encoding, done) => done(),
    final: (done) => (stall = setTimeout(done, 60_000)),
  });
  await assert.rejects(filter.export(destination, { timeoutMs: 300 }), { kind: "timeout" });
  clearTimeout(stall);

  const source = createReadStream(join(tmpdir(), "bloomsmith-no-such-file"));
  const closing = new Promise((resolve) => source.on("close", resolve));
  const signal = globalThis.AbortSignal.abort();
  await assert.rejects(client.import("none", source, { signal }), { kind: "cancelled" });
  await closing;
});

test("an abandoned stream's deadline does not keep the process running", async () => {
  const filter = await create("abandoned");
  const first = await filter.containsStream(["a", "b"], { timeoutMs: 3_600_000 }).next();
  assert.deepEqual(first.value, ["a", false]);
});

test("a policy is given, changed and removed", async () => {
  const start = Date.now();
  const policy = { ttlMs: HOUR_MS, idleTtlMs: 2 * HOUR_MS, maxBytes: 2 ** 20, protect: true };
  const filter = await client.create("ruled", { capacity: 100 }, { policy });
  const info = await filter.info();
  assert.deepEqual(info.policy, policy);
  const times = [info.createdAt, info.writtenAt, new Date(info.expiresAt.getTime() - HOUR_MS)];
  for (const time of times) assert.ok(Math.abs(time.getTime() - start) < HOUR_MS / 6);
  await assert.rejects(filter.clear(), { kind: "protected" });
  const imported = await client.import("ruled-too", await filter.exportStream(), { policy });
  assert.deepEqual(imported.policy, policy);

  const changes = { ttlMs: null, idleTtlMs: undefined, protect: false, whenFull: "degrade" };
  const changed = await filter.update(changes);
  assert.deepEqual(changed.policy, { idleTtlMs: 2 * HOUR_MS, maxBytes: 2 ** 20, protect: false });
  assert.equal(changed.spec.whenFull, "degrade");
  const free = await filter.update({ idleTtlMs: null, maxBytes: null });
  assert.deepEqual([free.policy, free.expiresAt], [{ protect: false }, undefined]);
  assert.deepEqual((await filter.update(policy)).policy, policy);

  for (const ttlMs of [0, NaN, "1h"]) await assert.rejects(filter.update({ ttlMs }), INVALID);
  await assert.rejects(filter.create({ capacity: 100 }, { policy: { ttl: 60 } }), /ttlMs/);
  await assert.rejects(filter.create({ capacity: 100, ttlMs: HOUR_MS }), INVALID);
});

test("a window reserves memory", async () => {
  const { reservedBytes } = await (await create("day", { windowMs: 24 * HOUR_MS })).info();
  assert.ok(reservedBytes > 0);
  assert.equal((await client.status()).memoryReservedBytes, reservedBytes);
});

test("a search takes any source of keys, and refuses mistakes", async () => {
  await (await create("searched")).add("4500");
  const names = ["searched"];
  const keys = Array.from({ length: 5000 }, (_, number) => String(number));
  const filters = keys.map((key) => (key === "4500" ? names : []));
  for (const source of [new Set(keys), Readable.from(keys)]) {
    assert.deepEqual((await client.searchAll(source, { names })).filters, filters);
  }

  const wrongs = [undefined, {}, { names, prefix: "" }, { names: "searched" }, { names: [1] }];
  for (const wrong of wrongs) {
    await assert.rejects(client.search("a", wrong), INVALID);
    await assert.rejects(client.searchAll(["a"], wrong), INVALID);
  }
  await assert.rejects(client.search("a", { names, anyOnly: true }), INVALID);
  await assert.rejects(client.search("a", { names, allowmissing: true }), /allowMissing/);
  await assert.rejects(client.search(["a"], { names }), INVALID);
  for (const wrong of ["abc", ["a", null]]) {
    await assert.rejects(client.searchAll(wrong, { names }), INVALID);
  }
  function* failing() {
    yield* keys;
    throw new RangeError();
  }
  await assert.rejects(client.searchAll(failing(), { names }), RangeError);
});

test("a search ends by its deadline, and outlasts a close", async (context) => {
  await create("patient");
  const names = ["patient"];
  const idle = new PassThrough({ objectMode: true });
  // It holds the event loop open, as a real source would.
  const stall = setTimeout(() => idle.end(), 60_000);
  context.after(() => clearTimeout(stall));
  function* endless() {
    for (;;) yield "a";
  }
  for (const source of [idle, endless()]) {
    await assert.rejects(client.searchAll(source, { names, timeoutMs: 100 }), { kind: "timeout" });
  }
  assert.ok(idle.destroyed);

  const own = await connect();
  const last = own.searchAll(Array(5000).fill("a"), { names });
  own.close();
  assert.equal((await last).maybe.length, 5000);
  await assert.rejects(own.search("a", { names }), { kind: "closed" });
});

test("a merge stacks", async () => {
  const target = await create("stack");
  const source = await create("seeded", { seed: 7n, windowMs: HOUR_MS });
  await source.add("a");
  await assert.rejects(target.merge("seeded"), { kind: "incompatible" });
  assert.deepEqual((await target.info()).bases, []);
  assert.equal((await target.merge("seeded", { stack: true })).baseCount, 1);
  assert.equal(await target.contains("a"), true);
  const [{ sizeBytes, estimatedFpRate, ...base }] = (await target.info()).bases;
  const sourceUid = (await source.info()).uid;
  assert.deepEqual(base, { scheme: "native", sourceUid, windowMs: HOUR_MS, estimatedCount: 1 });
  assert.ok(sizeBytes > 0 && estimatedFpRate < 1e-12);

  const other = await create("stack-of-file");
  await client.import(other.name, await source.exportStream(), { merge: true, stack: true });
  assert.equal(await other.contains("a"), true);
});

test("other programs' files are imported, and not exported", async () => {
  const options = { format: "redisbloom", expect: ["0", "7"], capacity: 10_000, fpRate: 0.001 };
  const { spec, bases } = await client.import("redis", golden("redis/non-scaling.dump"), options);
  assert.deepEqual([spec.capacity, spec.fpRate], [10_000, 0.001]);
  assert.deepEqual([bases[0].scheme, bases[0].sourceUid], ["redisbloom", undefined]);
  assert.equal(await client.filter("redis").add("7"), "seen");

  const fromSpark = (more) =>
    client.import("spark", golden("spark/v1-integers.bin"), { format: "spark", ...more });
  await assert.rejects(fromSpark({ expect: ["0", "7", "14"] }), { kind: "invalid_file" });
  await assert.rejects(fromSpark({ expect: "abc" }), INVALID);
  assert.deepEqual(await client.list("spark"), []);
  await fromSpark({ keyType: "int64", expect: new Set([0n]) });
  assert.equal(await client.filter("spark").contains(0), true);
  for (const format of ["redisbloom", "spark"]) {
    await assert.rejects(client.filter("spark").exportStream({ format }), /native, guava$/);
  }
});

test("a template is set, listed and deleted", async () => {
  const policy = { idleTtlMs: HOUR_MS, protect: false };
  const options = { policy, maxFilters: 5, maxTotalBytes: 2 ** 20 };
  const spec = { capacity: 100, seed: 2n ** 64n - 1n };
  const made = await client.setTemplate("t:", spec, options);
  assert.equal(made.spec.seed, spec.seed);
  assert.equal(await client.filter("t:a").add("key"), "new");
  const info = await client.filter("t:a").info();
  assert.deepEqual(await client.listTemplates(), [
    { prefix: "t:", spec: info.spec, ...options, filterCount: 1, totalBytes: info.sizeBytes },
  ]);
  assert.deepEqual(await client.listTemplates("other"), []);
  await client.deleteTemplate("t:");
  await assert.rejects(client.deleteTemplate("t:"), { kind: "filter_not_found" });
});

test("status, misspelt options, and a closed client", async () => {
  const own = await connect();
  assert.equal((await own.status()).replicas[0].state, "ready");
  await assert.rejects(own.create("f", { capacity: 1, fprate: 0.1 }), /fpRate/);
  await assert.rejects(own.create("f", { capacity: 1, fpRate: "1%" }), /the option `fpRate`/);
  assert.equal((await connect(null, { consistency: "local" })).consistency, "local");
  const last = own.filter("original").contains("a");
  own.close();
  assert.equal(await last, true);
  await assert.rejects(own.list(), { kind: "closed" });
  function* endless() {
    for (;;) yield "a";
  }
  await assert.rejects(own.filter("original").bulkAdd(endless()), { kind: "closed" });
});

test("a worker can require it, and can end with calls pending", async () => {
  await create("worker");
  const program = `
    const { parentPort, workerData } = require("node:worker_threads");
    require(workerData).connect().then(async (client) => {
      parentPort.postMessage(await client.filter("worker").contains("a"));
      for (let key = 0; ; key++) await client.filter("worker").add(String(key));
    });`;
  const workerData = createRequire(import.meta.url).resolve("bloomsmith");
  for (let round = 0; round < 3; round++) {
    const worker = new Worker(program, { eval: true, workerData });
    assert.deepEqual(await once(worker, "message"), [false]);
    await worker.terminate();
  }
  assert.equal(await client.filter("worker").add("a"), "new");
});
