"""The Java library's page, its examples, and what only Java has."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from programs import HERE, ROOT, Client, http_status, run, start
from servers import Server, cluster
from test_go import server_of_a_tenant

RUN_CLASS = [HERE / "drivers/java/run", "class"]
EXAMPLES = ROOT / "client/examples/java/src/main/java/example"
PAGE = (ROOT / "docs/java.md").read_text()
TOUR_OUTPUT = ["NEW", "[true, false]", "NEW", "10000", "carol"]

# A source that reuses its buffer, and one whose bad key follows a batch that failed in doubt.
SOURCES = """
import bloomsmith.*;
import bloomsmith.v1.*;
import io.grpc.*;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetSocketAddress;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.*;

class Sources {
  public static void main(String[] args) throws Exception {
    byte[] buffer = new byte[1];
    var reusing = IntStream.range(0, 3).mapToObj(n -> {
      buffer[0] = (byte) n;
      return buffer;
    });
    var answers = Client.connect().filter("f").addStream(reusing).toList();
    System.out.println(answers.stream().map(it -> it.key()[0]).toList());

    var breaking = ServerServiceDefinition.builder(FilterServiceGrpc.SERVICE_NAME);
    breaking.addMethod(FilterServiceGrpc.getAddStreamMethod(), (call, headers) -> {
      call.sendHeaders(new Metadata());
      call.request(1);
      return new ServerCall.Listener<AddStreamRequest>() {
        public void onMessage(AddStreamRequest request) {
          call.close(Status.INTERNAL, new Metadata());
        }
      };
    });
    var address = new InetSocketAddress("127.0.0.1", 0);
    var mock = NettyServerBuilder.forAddress(address).addService(breaking.build()).build().start();
    var client = Client.builder().server("127.0.0.1:" + mock.getPort()).retries(0).connect();
    try {
      client.filter("f").bulkAdd(IntStream.rangeClosed(0, 4096).mapToObj(Sources::keyOrLateNull));
    } catch (BloomsmithException error) {
      System.out.println(error.kind() + " " + error.isUncertain());
    }
    mock.shutdownNow();
  }

  static String keyOrLateNull(int n) {
    if (n < 4096) {
      return "key";
    }
    LockSupport.parkNanos(1_000_000_000);
    return null;
  }
}
"""


class Java(unittest.TestCase):
    def setUp(self):
        self.server = Server(self)
        self.client = Client(self.server.address)

    def test_the_pages_code_is_what_is_run(self):
        tour, stub, search, tenants, recipe = re.findall(r"```java\n(.*?)```", PAGE, re.DOTALL)
        self.assertEqual(tour, (EXAMPLES / "Main.java").read_text())
        self.assertEqual(recipe, (EXAMPLES / "RequestPath.java").read_text())
        for fragment, name in (stub, "Particulars"), (search, "Searches"), (tenants, "Tenants"):
            source = (HERE / f"drivers/java/driver/{name}.java").read_text()
            for line in fragment.splitlines():
                self.assertIn(line, source)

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

        def status(token):
            return http_status(f"127.0.0.1:{port}", f"/{token}")

        self.assertEqual([status("good"), status("stolen")], [204, 403])
        self.server.freeze()
        self.assertEqual(status("good"), 503)
        self.server.thaw()
        self.assertEqual(status("good"), 204)

    def test_a_stream_and_a_bulk_add_with_awkward_sources(self):
        self.client.create("f")
        with tempfile.TemporaryDirectory() as directory:
            program = Path(directory) / "Sources.java"
            program.write_text(SOURCES)
            printed = run(*RUN_CLASS, program, variables=self.client.variables)
        self.assertEqual(printed, ["[0, 1, 2]", "INVALID_REQUEST true"])

    def test_what_only_java_has(self):
        command = [*RUN_CLASS, "driver.Particulars", self.server.process.pid]
        self.assertEqual(run(*command, variables=self.client.variables), ["passed"])

    def test_searches_and_stacking(self):
        printed = run(*RUN_CLASS, "driver.Searches", variables=self.client.variables)
        self.assertEqual(printed, ["passed"])


class Tenants(unittest.TestCase):
    def test_policies_templates_and_refusals(self):
        variables, token = server_of_a_tenant(self)
        self.assertEqual(run(*RUN_CLASS, "driver.Tenants", token, variables=variables), ["passed"])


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
