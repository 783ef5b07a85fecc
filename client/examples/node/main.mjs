import { connect } from "bloomsmith";

const client = await connect();
const seen = await client.create("seen", { capacity: 1_000_000, fpRate: 0.001 });
console.log(await seen.add("alice")); // new

console.log(await seen.containsAll(["alice", "bob"])); // [ true, false ]
for await (const [key, added] of seen.addStream(["alice", "carol"])) {
  if (added !== "seen") console.log(key); // carol
}
await seen.delete();
