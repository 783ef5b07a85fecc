"""The Go library's page, its examples, and its own tests, which need a server."""

import re
import secrets
import shutil
import subprocess
import unittest

from programs import HERE, ROOT, Client, http_status, run, start
from servers import Server, scratch

BIN = HERE / "drivers/go/bin"
EXAMPLES = ROOT / "client/examples/go"
BLOCKS = re.findall(r"```go\n(.*?)```", (ROOT / "docs/go.md").read_text(), re.DOTALL)
PROGRAMS = [block for block in BLOCKS if "package main" in block]
QUICKSTART_OUTPUT = ["new", "seen", "[true false]"]
LIBRARY_TESTS = [BIN / "library-tests", "-test.timeout=5m"]
TENANT_TEST = "TestATenantsRefusalsFailNoOtherCall"


def server_of_a_tenant(test):
    """Returns the admin's variables for a server with room for two filters, and a token for t:."""
    directory = scratch(test)
    admin, tenant = secrets.token_hex(16), secrets.token_hex(16)
    (directory / "admin").write_text(admin)
    (directory / "scoped").write_text(f"write t: {tenant}\n")
    flags = ["--admin-token-file", directory / "admin", "--scoped-token-file", directory / "scoped"]
    server = Server(test, "--max-filters=2", *flags)
    return Client(server.address, BLOOMSMITH_TOKEN=admin).variables, tenant


class Go(unittest.TestCase):
    def setUp(self):
        self.server = Server(self)
        self.client = Client(self.server.address)

    def test_the_pages_programs_are_the_examples(self):
        sources = [EXAMPLES / name / "main.go" for name in ("quickstart", "requestpath")]
        self.assertEqual(PROGRAMS, [source.read_text() for source in sources])

    def test_quickstart(self):
        printed = run(BIN / "quickstart", variables=self.client.variables)
        self.assertEqual(printed, QUICKSTART_OUTPUT)

    def test_the_pages_fragments_run_after_the_quickstart(self):
        fragments = "".join(block for block in BLOCKS if block not in PROGRAMS)
        imports = '"errors"\n"slices"\n"time"\n"example.com/bloomsmith/bloomsmithv1"\n'
        program = PROGRAMS[0].replace("import (\n", "import (\n" + imports)
        module = scratch(self)
        (module / "main.go").write_text(program.replace("}\n\nfunc", fragments + "}\n\nfunc"))
        for name in "go.mod", "go.sum":
            shutil.copy(EXAMPLES / name, module)
        run("go", "mod", "edit", f"-replace=example.com/bloomsmith={ROOT}/client/go", cwd=module)
        printed = run("go", "run", ".", variables=self.client.variables, cwd=module)
        expected = ["a", "b", "new", "true [seen] [gone]", "[true false] 1", "new", "1h0m0s 0"]
        expected += ["true", "filter_not_found false false", "true"]
        self.assertEqual(printed, QUICKSTART_OUTPUT + expected)

    def test_a_request_path_refuses_when_it_has_no_answer(self):
        self.client.create("revoked")
        self.client.cli("add", "revoked", "stolen")
        command = [BIN / "requestpath", "-listen=127.0.0.1:0", "-deadline=2s"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        service = self.enterContext(start(command, self.client.variables, **pipes))
        self.addCleanup(service.kill)
        address = service.stdout.readline().split()[-1]

        def status(token):
            return http_status(address, f"/check/{token}")

        self.assertEqual([status("good"), status("stolen")], [200, 403])
        self.server.freeze()
        self.assertEqual(status("good"), 503)
        self.server.thaw()
        self.assertEqual(status("good"), 200)

    def test_the_librarys_own_tests(self):
        printed = run(*LIBRARY_TESTS, f"-test.skip={TENANT_TEST}", variables=self.client.variables)
        self.assertEqual(printed, ["PASS"])


class Tenants(unittest.TestCase):
    def test_a_refusal_fails_no_other_call(self):
        variables, token = server_of_a_tenant(self)
        variables["TENANT_TOKEN"] = token
        printed = run(*LIBRARY_TESTS, f"-test.run={TENANT_TEST}", "-test.v", variables=variables)
        self.assertIn(f"--- PASS: {TENANT_TEST}", "".join(printed))
