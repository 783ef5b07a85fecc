"""Plain stubs: the ways to generate them, and the code of docs/languages.md on real servers."""

import contextlib
import json
import re
import secrets
import socket
import subprocess
import sys
import textwrap
import threading
import unittest

import grpc

from programs import HERE, ROOT, Client, attempt, run, start
from servers import Security, Server, cluster, eventually, scratch

GENERATE = ROOT / "proto/generate-stubs"
CONFIG = ROOT / "proto/stubs/service_config.json"
CLIENTS = HERE / "stub_clients"
CALLERS = {
    "python": [sys.executable, "-B", CLIENTS / "python/caller.py"],
    "go": [CLIENTS / "go/caller"],
}

# Generous for a busy machine, but below the 10 s after which Go's own pings would begin.
LONGEST_PAUSE_SECONDS = 8


class Generating(unittest.TestCase):
    def setUp(self):
        self.directory = scratch(self)

    def test_only_the_named_language_is_generated(self):
        run(GENERATE, self.directory, "go")
        self.assertEqual([path.name for path in self.directory.iterdir()], ["go"])

    def test_an_unknown_language_generates_nothing(self):
        done = attempt(GENERATE, self.directory, "go", "cobol")
        self.assertEqual(done.returncode, 2)
        self.assertIn("unknown language 'cobol'", done.stderr)
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_plain_protoc(self):
        files = [path.relative_to(ROOT) for path in ROOT.glob("proto/bloomsmith/v1/*.proto")]
        outputs = [f"--{kind}_out={self.directory}" for kind in ("python", "java", "cpp")]
        run("protoc", "-I", "proto", "--fatal_warnings", *outputs, *files, cwd=ROOT)
        code = "from bloomsmith.v1.filter_service_pb2 import *; print(AddRequest(name='a'), end='')"
        self.assertEqual(run(sys.executable, "-c", code, cwd=self.directory), ['name: "a"'])


class Page(unittest.TestCase):
    def blocks(self, language):
        page = (ROOT / "docs/languages.md").read_text()
        blocks = re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
        self.assertTrue(blocks)
        return blocks

    def test_the_service_config_is_the_file(self):
        self.assertEqual(self.blocks("json"), [CONFIG.read_text()])

    def test_the_code_is_what_the_callers_run(self):
        for language, pattern, indent in ("python", "*.py", "    "), ("go", "*.go", "\t"):
            source = "".join(path.read_text() for path in (CLIENTS / language).glob(pattern))
            for block in self.blocks(language):
                self.assertTrue(block in source or textwrap.indent(block, indent) in source, block)


class Caller:
    """A program on plain stubs, which adds keys of 1 kB and then queries them."""

    def __init__(self, test, language, address, ca="", token="none", level="majority"):
        command = [*CALLERS[language], address, ca, token, level]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = test.enterContext(start(command, cwd=CONFIG.parent, text=True, **pipes))
        test.addCleanup(self.process.kill)

    def send(self, count=1, name="f"):
        print(name, secrets.token_hex(8), count, file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def call(self, count=1, name="f"):
        self.send(count, name)
        return self.receive()


class ReplyCutter:
    """Passes connections on to a server, and can cut one in place of the next reply."""

    HEADERS_FRAME = 1

    def __init__(self, test, server):
        host, port = server.split(":")
        self.server = host, int(port)
        self.lose_reply = False
        self.listener = test.enterContext(socket.create_server(("127.0.0.1", 0)))
        test.addCleanup(self.listener.shutdown, socket.SHUT_RDWR)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(self.server) as server:
            # Only the connection that carries a large call is cut, and not Go's probe.
            large = threading.Event()
            arguments = client, server, large
            threading.Thread(target=self.pass_requests, args=arguments, daemon=True).start()
            with server.makefile("rb") as frames:
                while head := frames.read(9):
                    if self.lose_reply and large.is_set() and head[3] == self.HEADERS_FRAME:
                        self.lose_reply = False
                        break
                    client.sendall(head + frames.read(int.from_bytes(head[:3])))
            client.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, client, server, large):
        total = 0
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 16):
                total += len(data)
                if total > 1 << 18:
                    large.set()
                server.sendall(data)


class Calling(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        run(CLIENTS / "build")

    def callers(self, address, **settings):
        return {language: Caller(self, language, address, **settings) for language in CALLERS}

    def rounds(self, callers):
        """Makes enough calls to meet every replica, in all languages at once."""
        count = 6
        for caller in callers.values():
            for _ in range(count):
                caller.send()
        replies = {
            language: [caller.receive() for _ in range(count)]
            for language, caller in callers.items()
        }
        for language in callers:
            for reply in replies[language]:
                self.assertEqual(reply.get("found"), 1, (language, reply))
                self.assertTrue(reply["new"] == 1 or reply["uncertain"], (language, reply))
        return replies

    def test_a_frozen_replica_is_left_soon(self):
        security = Security(self)
        replicas, client = cluster(self, security)
        client.create("f")
        callers = self.callers(client.address, ca=security.ca, token=security.token)
        self.rounds(callers)
        replicas[0].freeze()
        for language, replies in self.rounds(callers).items():
            pause = sum(reply["seconds"] for reply in replies)
            self.assertLess(pause, LONGEST_PAUSE_SECONDS, language)

    def test_the_largest_add_is_retried_and_marked_when_its_reply_is_lost(self):
        server = Server(self)
        Client(server.address).create("f")
        relay = ReplyCutter(self, server.address)
        for language, caller in self.callers(relay.address).items():
            with self.subTest(language):
                relay.lose_reply = True
                reply = caller.call(4000)
                self.assertFalse(relay.lose_reply)
                expected = {"new": 0, "uncertain": True, "found": 4000}
                self.assertEqual(reply, expected | {"seconds": reply["seconds"]})

    def test_a_list_of_addresses_works_and_local_calls_outlive_the_majority(self):
        replicas, client = cluster(self)
        client.create("f")
        self.rounds(self.callers(client.address))
        for replica in replicas[:2]:
            replica.kill()
        eventually(lambda: is_unready(replicas[2].address), "the last replica to be unready")
        self.rounds(self.callers(client.address, level="local"))

    def test_a_token_works_without_tls_and_errors_have_reasons(self):
        security = Security(self)
        server = Server(self, "--admin-token-file", security.token_file)
        Client(server.address, BLOOMSMITH_TOKEN=security.token).create("f")
        callers = self.callers(server.address, token=security.token)
        self.rounds(callers)
        for caller in callers.values():
            self.assertEqual(caller.call(name="missing")["reason"], "ERROR_REASON_FILTER_NOT_FOUND")
        for caller in self.callers(server.address, token="wrong").values():
            self.assertEqual(caller.call()["reason"], "ERROR_REASON_UNAUTHENTICATED")


def is_unready(address):
    not_serving = b"\x08\x02"
    with grpc.insecure_channel(address) as channel:
        return channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=30) == not_serving
