"""Each example, copied out of the checkout and run with its one command."""

import json
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from lossy_proxy import BreakingProxy, LossyProxy, RetryingProxy
from programs import LANGUAGES, ROOT, Client, attempt
from servers import Security, Server, cluster, scratch

EXAMPLES = ROOT / "client/examples"


def copy_example(language, target):
    """Copies what a fresh clone has, and the contract."""
    source = EXAMPLES / language
    ignored = [line.strip("/") for line in (source / ".gitignore").read_text().split()]
    names = [Path(path).name for path in ignored]
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(*names))
    shutil.copytree(ROOT / "proto", target / "proto")


class Example:
    language = None

    @classmethod
    def setUpClass(cls):
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        cls.project = Path(directory.name) / "copy"
        copy_example(cls.language, cls.project)

    def setUp(self):
        self.file = scratch(self) / "some keys.txt"
        self.file.write_bytes(b"one\ntwo\none\n")

    def attempt(self, client):
        command = [self.project / "run", self.file.name]
        return attempt(*command, variables=client.variables, cwd=self.file.parent)

    def tour(self, client, lines=3, new=2, passed=2, new_users=2):
        done = self.attempt(client)
        self.assertEqual(done.returncode, 0, done.stderr)
        *steps, merged, error = done.stdout.splitlines()
        expected = [
            f"added 2 keys: {new_users} new",
            "alice: maybe",
            "mallory: no",
            "9007199254740993: maybe",
            "9007199254740992: no",
            f"loaded {lines} keys: {new} new",
            f"deduplicated: {passed} passed",
        ]
        self.assertEqual(steps, expected)
        self.assertRegex(merged, r"^merged: about [1-9]\d* keys$")
        self.assertEqual(error, f"{self.language}:missing: ERROR_REASON_FILTER_NOT_FOUND")

    def check_dedup_fails(self, proxy, message):
        done = self.attempt(Client(proxy.address))
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(message, done.stderr)
        self.assertRegex(done.stdout, r"\nloaded .*\n\Z")

    def test_a_large_untidy_file_gives_the_keys_that_the_cli_reads(self):
        odd = ["Grüße 🌸\u2028".encode(), b" spaces ", b" ", b"\x00\xff\x85", b"k" * (1 << 20)]
        keys = odd + [b"key %d" % number for number in range(50_000)]
        text = b"\r\n".join(keys) + b"\r\n\r\n\n" + b"\n".join(keys) + b"\nno last newline"
        self.file.write_bytes(b"\xef\xbb\xbf" + text)
        client = Client(Server(self).address)
        self.tour(client, lines=2 * len(keys) + 1, new=len(keys) + 1, passed=len(keys) + 1)

        client.cli("create", "cli", "--capacity=1M", "--fp-rate=1e-6")
        client.cli("add", "cli", "--file", self.file)
        self.assertEqual(client.digest(f"{self.language}:seen"), client.digest("cli"))
        client.cli("add", "cli", "alice", "bob")
        self.assertEqual(client.digest(f"{self.language}:lines"), client.digest("cli"))

    def test_tls_and_a_token(self):
        security = Security(self)
        address = Server(self, *security.flags).address.replace("127.0.0.1", "localhost")
        self.tour(Client(address, BLOOMSMITH_TLS_CA=security.ca, BLOOMSMITH_TOKEN=security.token))

    def test_three_replicas_with_the_first_killed(self):
        replicas, client = cluster(self)
        replicas[0].kill()
        self.tour(client)

    def test_dedup_loses_no_line_to_a_retry(self):
        # Every key is "seen" on the second try, so only `uncertain` can let the lines through.
        proxy = RetryingProxy(self, Server(self).address)
        self.tour(Client(proxy.address), new=0, passed=3, new_users=0)

    def test_dedup_fails_when_its_first_reply_is_lost(self):
        # A retry by gRPC would succeed, with every batch of the stream uncertain.
        self.check_dedup_fails(LossyProxy(self, Server(self).address), "the reply was lost")

    def test_dedup_fails_when_its_stream_breaks_in_the_middle(self):
        # More than the buffers hold, so the example is still writing.
        self.file.write_bytes(b"".join(b"%01000d\n" % number for number in range(16_000)))
        self.check_dedup_fails(BreakingProxy(self, Server(self).address), "the stream broke")

    def test_a_missing_file_is_an_error(self):
        self.file.unlink()
        done = self.attempt(Client(Server(self).address))
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(self.file.name, done.stderr)
        self.assertNotIn("loaded", done.stdout)


class Python(Example, unittest.TestCase):
    language = "python"

    def test_a_half_made_environment_is_made_again(self):
        (self.project / ".venv").mkdir(exist_ok=True)
        for program in self.project.glob(".venv/bin/*"):
            program.unlink()
        self.tour(Client(Server(self).address))


class Go(Example, unittest.TestCase):
    language = "go"


class Java(Example, unittest.TestCase):
    language = "java"


class TypeScript(Example, unittest.TestCase):
    language = "typescript"


class ServiceConfig(unittest.TestCase):
    def test_every_example_has_the_documented_one(self):
        page = (ROOT / "docs/languages.md").read_text()
        documented = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
        places = {"go": "connect", "java": "src/main/resources"}
        for language in LANGUAGES:
            with self.subTest(language):
                path = EXAMPLES / language / places.get(language, "") / "service_config.json"
                self.assertEqual(json.loads(path.read_text()), documented)
