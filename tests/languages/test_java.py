"""The Java library's page, its examples, and what only Java has."""

import http.client
import re
import subprocess
import unittest

from programs import HERE, ROOT, Client, run, start
from servers import Server, cluster

RUN_CLASS = [HERE / "drivers/java/run", "class"]
EXAMPLES = ROOT / "client/examples/java/src/main/java/example"
PAGE = (ROOT / "docs/java.md").read_text()
TOUR_OUTPUT = ["NEW", "[true, false]", "NEW", "10000", "carol"]


class Java(unittest.TestCase):
    def setUp(self):
        self.server = Server(self)
        self.client = Client(self.server.address)

    def test_the_pages_code_is_what_is_run(self):
        tour, stub, recipe = re.findall(r"```java\n(.*?)```", PAGE, re.DOTALL)
        self.assertEqual(tour, (EXAMPLES / "Main.java").read_text())
        self.assertEqual(recipe, (EXAMPLES / "RequestPath.java").read_text())
        particulars = (HERE / "drivers/java/driver/Particulars.java").read_text()
        for line in stub.splitlines():
            self.assertIn(line, particulars)

    def test_the_tour(self):
        printed = run(*RUN_CLASS, "example.Main", variables=self.client.variables)
        self.assertEqual(printed, TOUR_OUTPUT)

    def test_a_request_path_refuses_when_it_has_no_answer(self):
        self.client.create("revoked")
        self.client.cli("add", "revoked", "stolen")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        command = [*RUN_CLASS, "example.RequestPath", 0]
        service = self.enterContext(start(command, self.client.variables, **pipes))
        self.addCleanup(service.kill)
        port = int(service.stdout.readline().split()[-1])
        connection = http.client.HTTPConnection("127.0.0.1", port)
        self.addCleanup(connection.close)

        def status(token):
            connection.request("GET", f"/{token}")
            response = connection.getresponse()
            response.read()
            return response.status

        self.assertEqual([status("good"), status("stolen")], [204, 403])
        self.server.freeze()
        self.assertEqual(status("good"), 503)
        self.server.thaw()
        self.assertEqual(status("good"), 204)

    def test_what_only_java_has(self):
        command = [*RUN_CLASS, "driver.Particulars", self.server.process.pid]
        self.assertEqual(run(*command, variables=self.client.variables), ["passed"])


class Stubs(unittest.TestCase):
    def test_a_stub_leaves_a_frozen_replica(self):
        replicas, client = cluster(self)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [*RUN_CLASS, "driver.StubCalls"]
        program = self.enterContext(start(command, client.variables, **pipes))
        self.addCleanup(program.kill)

        def call():
            print(file=program.stdin, flush=True)
            return program.stdout.readline().strip()

        by_address = {replica.address: replica for replica in replicas}
        by_address.pop(call()).freeze()
        self.assertEqual(call(), "UNAVAILABLE")
        self.assertIn(call(), by_address)
