"""Runs one scenario in every language, through the drivers that README.md describes."""

import json
import os
import subprocess
import threading
import unittest

from programs import HERE, start

DRIVERS = {
    "rust": ["rust/run", "conform"],
    "python": ["python/run", "conform"],
    "asyncio": ["python/run", "conform-asyncio"],
    "node": ["node/run", "conform"],
    "go": ["go/run", "conform"],
    "java": ["java/run", "conform"],
}
LANGUAGES = os.environ.get("LANGUAGES", ",".join(DRIVERS)).split(",")

# Only there to turn a hang into a failure.
HANG_TIMEOUT_SECONDS = 180


def key(value):
    """The protocol's form of a string, bytes, an integer or a tuple of those."""
    match value:
        case str():
            return {"text": value}
        case bytes():
            return {"hex": value.hex()}
        case int():
            return {"int": str(value)}
    return {"parts": [key(part) for part in value]}


class Driver:
    """One language's library, in a process of its own."""

    def __init__(self, test, language, variables):
        self.test = test
        self.language = language
        program, *arguments = DRIVERS[language]
        native = {
            name: os.environ[name] for name in ["BLOOMSMITH_NATIVE_DIR"] if name in os.environ
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self.process = start([HERE / "drivers" / program, *arguments], variables | native, **pipes)
        test.enterContext(self.process)
        test.addCleanup(self.process.kill)

    def send(self, action, **fields):
        print(json.dumps({"do": action, **fields}), file=self.process.stdin, flush=True)

    def receive(self):
        watchdog = threading.Timer(HANG_TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        line = self.process.stdout.readline()
        watchdog.cancel()
        self.test.assertTrue(line, f"the {self.language} driver ended or hung")
        return json.loads(line)

    def value(self):
        """That of the next reply, which must be a success."""
        reply = self.receive()
        self.test.assertIn("ok", reply, self.language)
        return reply["ok"]

    def ok(self, action, **fields):
        self.send(action, **fields)
        return self.value()

    def fails(self, kind, action, **fields):
        self.send(action, **fields)
        reply = self.receive()
        self.test.assertEqual(reply.get("error"), kind, f"{action}: {str(reply)[:1000]}")
        return reply

    def create(self, name, **spec):
        """The rate is so low that no test meets a false positive."""
        self.ok("create", name=name, **{"capacity": 100_000, "fp_rate": 1e-12} | spec)

    def add(self, name, value, **options):
        return self.ok("add", name=name, key=key(value), **options)

    def contains(self, name, value, **options):
        return self.ok("contains", name=name, key=key(value), **options)

    def add_all(self, name, values):
        return self.ok("add_all", name=name, keys=[key(value) for value in values])

    def contains_all(self, name, values):
        return self.ok("contains_all", name=name, keys=[key(value) for value in values])

    def search(self, value, **options):
        return self.ok("search", key=key(value), **options)

    def search_all(self, values, **options):
        return self.ok("search_all", keys=[key(value) for value in values], **options)


class Scenarios(unittest.TestCase):
    """Scenarios for the library of `language`."""

    language = None

    def driver(self, variables):
        return Driver(self, self.language, variables)

    def connect(self, client, **settings):
        driver = self.driver(client.variables)
        driver.ok("connect", **settings)
        return driver


def in_every_language(scenarios):
    """Puts a test class for each language in the module of `scenarios`, which is a mixin."""
    module = __import__(scenarios.__module__)
    for language in LANGUAGES:
        name = f"{scenarios.__name__}_{language}"
        members = {"language": language, "__module__": scenarios.__module__}
        setattr(module, name, type(name, (scenarios, Scenarios), members))
    return scenarios
