"""The Node library's page, its examples, and what is particular to Node."""

import json
import re
import subprocess
import unittest

from programs import HERE, ROOT, Client, http_status, run, start
from servers import Server

EXAMPLES = ROOT / "client/examples/node"
PROGRAMS = re.findall(r"```js\n(.*?)```", (ROOT / "docs/node.md").read_text(), re.DOTALL)


class Node(unittest.TestCase):
    def setUp(self):
        self.server = Server(self)
        self.client = Client(self.server.address)

    def test_the_page_shows_the_examples(self):
        names = "main.mjs", "request-path.mjs"
        self.assertEqual(PROGRAMS, [(EXAMPLES / name).read_text() for name in names])

    def test_first_calls(self):
        printed = run("node", EXAMPLES / "main.mjs", variables=self.client.variables)
        self.assertEqual(printed, re.findall(r"; // (.*)", PROGRAMS[0]))

    def test_request_path(self):
        command = ["node", EXAMPLES / "request-path.mjs", 0]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        service = self.enterContext(start(command, self.client.variables, **pipes))
        self.addCleanup(service.kill)
        port = json.loads(service.stdout.readline())["port"]

        def status(token):
            return http_status(f"127.0.0.1:{port}", f"/{token}")

        self.client.create("revoked")
        self.client.cli("add", "revoked", "stolen")
        tokens = "good", "stolen", "stolen?x=1", "%73tolen"
        self.assertEqual([status(token) for token in tokens], [200, 403, 403, 403])
        self.server.kill()
        self.assertEqual(status("good"), 503)

    def test_the_librarys_own_tests(self):
        command = ["node", "--test-reporter=tap", HERE / "drivers/node/library.test.mjs"]
        printed = run(*command, variables=self.client.variables)
        self.assertIn("# fail 0", printed)
        self.assertNotIn("# pass 0", printed)
