"""Every library at once, on three replicas that fail."""

import json
import sys
import time
import unittest

from conformance import LANGUAGES, Driver, key
from programs import Client
from servers import Security, Server, cluster, eventually, wait_until_ready

LONGEST_PAUSE_MS = 2000


class Failover(unittest.TestCase):
    def connect_all(self, client):
        drivers = [Driver(self, language, client.variables) for language in LANGUAGES]
        for driver in drivers:
            driver.ok("connect")
        return drivers

    def load(self, drivers, prefix, fault):
        """Returns what each driver tells of a load that ran from before `fault` until after it."""
        for driver in drivers:
            driver.ok("start_load", name="f", prefix=f"{driver.language}-{prefix}", callers=2)
        time.sleep(0.3)
        fault()
        for driver in drivers:
            driver.send("stop_load")
        return {driver.language: driver.value() for driver in drivers}

    def test_each_replica_is_killed_frozen_and_restarted_under_load(self):
        replicas, cli = cluster(self, Security(self))
        cli.create("f")
        drivers = self.connect_all(cli)
        self.load(drivers, "warm-up", lambda: time.sleep(1))

        def outage(begin, end):
            begin()
            time.sleep(LONGEST_PAUSE_MS / 1000 + 0.3)
            end()
            wait_until_ready(cli)

        # Each in turn, so every client loses its own replica, and the cluster its writer.
        faults = {f"kill{n}": (it.kill, it.start) for n, it in enumerate(replicas)}
        faults |= {f"freeze{n}": (it.freeze, it.thaw) for n, it in enumerate(replicas)}
        for name, steps in faults.items():
            reports = self.load(drivers, name, lambda steps=steps: outage(*steps))
            pauses = {language: report["longest_ms"] for language, report in reports.items()}
            print(f"\n{name}: the longest calls in ms were {json.dumps(pauses)}", file=sys.stderr)
            for language, report in reports.items():
                with self.subTest(name, language=language):
                    self.assertEqual(report["failures"], [])
                    self.assertGreater(report["rounds"], 10)
                    self.assertLessEqual(report["longest_ms"], LONGEST_PAUSE_MS)

    def test_local_calls_work_without_a_majority(self):
        replicas, cli = cluster(self)
        cli.create("f")
        Client(replicas[2].address).cli("add", "f", "old")
        drivers = self.connect_all(Client(cli.address, BLOOMSMITH_TIMEOUT="3s"))
        replicas[0].kill()
        replicas[1].kill()
        for driver in drivers:
            driver.send("contains", name="f", key=key("old"))
        for driver in drivers:
            with self.subTest(driver.language):
                self.assertIn(driver.receive().get("error"), ["unavailable", "timeout"])
                self.assertEqual(driver.contains("f", "old", local=True), "y")
                self.assertEqual(driver.search("old", names=["f"], local=True), ["f"])
                self.assertEqual(driver.add("f", driver.language, local=True), "n")
        for driver in self.connect_all(Client(cli.address, BLOOMSMITH_CONSISTENCY="local")):
            with self.subTest(driver.language):
                self.assertEqual(driver.contains("f", driver.language), "y")

    def test_a_stranger_at_a_replicas_address_answers_nothing(self):
        replicas, cli = cluster(self)
        cli.create("f")
        cli.cli("add", "f", "old")
        drivers = self.connect_all(Client(cli.address, BLOOMSMITH_TIMEOUT="2s"))
        for replica in replicas:
            replica.kill()
        Client(Server(self, listen=replicas[0].address).address).create("f")

        for driver in drivers:
            driver.send("contains", name="f", key=key("old"))
        for driver in drivers:
            with self.subTest(driver.language):
                self.assertIn(driver.receive().get("error"), ["unavailable", "timeout"])

        def answers(driver):
            driver.send("contains", name="f", key=key("old"))
            return driver.receive().get("ok")

        replicas[1].start()
        replicas[2].start()
        for driver in drivers:
            with self.subTest(driver.language):
                self.assertEqual(eventually(lambda it=driver: answers(it), "an answer"), "y")

    def test_a_slow_stranger_is_not_counted_twice(self):
        replicas, cli = cluster(self)
        cli.create("f")
        cli.cli("add", "f", "old")
        stranger = Server(self)
        Client(stranger.address).create("f")
        stranger.freeze()
        addresses = ",".join(server.address for server in [*replicas[:2], stranger])
        drivers = self.connect_all(Client(addresses))
        for driver in drivers:
            self.assertEqual(driver.contains("f", "old"), "y")

        for replica in replicas:
            replica.freeze()
        for driver in drivers:
            driver.send("contains", name="f", key=key("old"))
        # A search dials each silent address a second time, and the stranger answers both.
        time.sleep(2.2)
        stranger.thaw()
        time.sleep(1.5)
        for replica in replicas:
            replica.thaw()
        answers = {driver.language: driver.receive() for driver in drivers}
        self.assertEqual(answers, dict.fromkeys(LANGUAGES, {"ok": "y"}))
