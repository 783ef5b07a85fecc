"""Every library on two shards."""

import json
import unittest

from conformance import LANGUAGES, Driver, key
from programs import BLOOMSMITH, HERE, ROOT, attempt, run
from servers import eventually, two_shards

# So many that each part has some.
KEYS = [f"key-{number}" for number in range(100)]
ABSENT = [f"absent-{number}" for number in range(100)]

# Each program kills both servers once it has its copy, which must then answer by itself.
PYTHON = """
import os, signal, sys
import bloomsmith

client = bloomsmith.connect()
status = client.status()
assert (status.shard_count, [it.shard for it in status.replicas]) == (2, [0, 1]), status
seen = client.filter("seen")
copy = seen.copy(3600)
assert copy.size_bytes == seen.info().size_bytes
for pid in os.environ["SERVER_PIDS"].split():
    os.kill(int(pid), signal.SIGKILL)
keys = sys.argv[1:]
assert [key in copy for key in keys] == copy.contains_all(keys)
print("".join("y" if key in copy else "-" for key in keys))
"""

NODE = """
import assert from "node:assert/strict";
import { connect } from "bloomsmith";

const client = await connect();
const { shardCount, replicas } = await client.status();
assert.deepEqual([shardCount, replicas.map((it) => it.shard)], [2, [0, 1]]);
const seen = client.filter("seen");
const copy = await seen.copy({ maxStalenessMs: 3_600_000 });
assert.equal(copy.sizeBytes, (await seen.info()).sizeBytes);
for (const pid of process.env.SERVER_PIDS.split(" ")) process.kill(Number(pid), "SIGKILL");
const keys = process.argv.slice(1);
const answers = await Promise.all(keys.map((key) => copy.contains(key)));
assert.deepEqual(await copy.containsAll(keys), answers);
console.log(answers.map((maybe) => (maybe ? "y" : "-")).join(""));
"""


class Shards(unittest.TestCase):
    def setUp(self):
        self.servers, self.cli = two_shards(self)
        self.cli.create("seen")
        self.cli.cli("add", "seen", *KEYS)

    def test_every_library_works_unchanged(self):
        drivers = [Driver(self, language, self.cli.variables) for language in LANGUAGES]
        for number, driver in enumerate(drivers):
            with self.subTest(driver.language):
                driver.ok("connect", server=self.servers[number % 2].address)
                self.check_calls(driver)

    def check_calls(self, driver):
        name = driver.language
        driver.create(name)
        info = driver.ok("info", name=name)
        self.assertEqual((info["part_count"], info["capacity"]), (2, 100_000))
        self.assertEqual(driver.add(name, KEYS[0]), "n")
        self.assertEqual(driver.add_all(name, KEYS), "s" + "n" * 99)
        self.assertEqual(driver.contains_all(name, KEYS + ABSENT), "y" * 100 + "-" * 100)
        self.assertEqual(driver.contains_all("seen", KEYS + ABSENT), "y" * 100 + "-" * 100)
        numbers = {"name": name, "count": 200, "modulo": 100, "width": 8}
        self.assertEqual(driver.ok("add_stream", **numbers), "n" * 100 + "s" * 100)
        self.assertEqual(driver.search(KEYS[1], names=[name, "seen"]), [name, "seen"])
        driver.ok("clear", name=name)
        self.assertEqual(driver.contains_all(name, KEYS), "-" * 100)

    def test_calls_that_travel_together_fail_only_for_a_missing_shard_of_their_own(self):
        drivers = [Driver(self, language, self.cli.variables) for language in LANGUAGES]
        for driver in drivers:
            driver.ok("connect", server=self.servers[0].address, retries=2)
        self.servers[1].kill()

        def is_missed():
            status = attempt(BLOOMSMITH, "status", "--json", variables=self.cli.variables)
            return json.loads(status.stdout)["replicas"][1]["state"] == "unreachable"

        eventually(is_missed, "the shard to be missed")
        served = None
        for driver in drivers:
            for verb, answer in ("contains", "y"), ("add", "s"):
                with self.subTest(driver.language, verb=verb):
                    calls = [{"do": verb, "name": "seen", "key": key(value)} for value in KEYS]
                    replies = driver.ok("together", calls=calls)
                    outcomes = [reply.get("ok") or reply["error"] for reply in replies]
                    self.assertEqual(set(outcomes), {answer, "unavailable"})
                    for reply in replies:
                        self.assertIn("shard 1", reply.get("message", "shard 1"))
                        self.assertFalse(reply.get("uncertain"))
                    answered = [outcome == answer for outcome in outcomes]
                    served = served or answered
                    self.assertEqual(answered, served)
        self.assertGreater(sum(served), 30)

    def check_copy(self, *command, cwd=None):
        pids = " ".join(str(server.process.pid) for server in self.servers)
        variables = self.cli.variables | {"SERVER_PIDS": pids}
        printed = run(*command, *KEYS, *ABSENT, variables=variables, cwd=cwd)
        self.assertEqual(printed, ["y" * 100 + "-" * 100])

    def test_status_and_a_copy_in_python(self):
        self.check_copy(HERE / "drivers/python/run", "python", "-c", PYTHON)

    def test_status_and_a_copy_in_node(self):
        command = ["node", "--input-type=module", "--eval", NODE]
        self.check_copy(*command, cwd=ROOT / "client/examples/node")
