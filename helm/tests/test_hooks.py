"""The commands of the hooks, against a real server. Needs BLOOMSMITH_BIN or cargo."""

import json
import subprocess
import tempfile
import unittest

from tools import eventually, free_addresses, run, server_binary

from test_render import containers, of_kind, render

NO_POLICY = {"ttl_seconds": None, "idle_ttl_seconds": None, "max_bytes": None, "protect": False}


class Hooks(unittest.TestCase):
    def setUp(self):
        bloomsmith = server_binary()
        address, _ = free_addresses()
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        server = subprocess.Popen([bloomsmith, "serve", "--listen", address, "--data-dir", directory.name])
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        self.client = [bloomsmith, "--server", address]
        eventually(lambda: self.ask("list"), 60)

    def ask(self, *words):
        return json.loads(run(*self.client, *words, "--json"))

    def upgrade(self, **values):
        marked = [(it["metadata"].get("annotations", {}), it) for it in of_kind(render(**values), "Job")]
        hooks = {int(marks["helm.sh/hook-weight"]): it for marks, it in marked if "post-upgrade" in str(marks)}
        for _, job in sorted(hooks.items()):
            for container in containers(job["spec"]["template"]):
                run(*self.client, *container["args"])

    def test_declared_templates_make_filters_and_follow_the_values(self):
        tenants = {"prefix": "t:", "capacity": "10k", "idleTtl": "1h", "maxBytes": "16MiB", "protect": True}
        self.upgrade(templates=[{**tenants, "maxFilters": "5k"}, {"prefix": "", "capacity": 9, "ttl": "none"}])
        self.ask("add", "t:a", "key")
        policy = {**NO_POLICY, "idle_ttl_seconds": 3600, "max_bytes": 16 << 20, "protect": True}
        self.assertEqual(self.ask("info", "t:a")["policy"], policy)

        def bounds():
            return [(it["prefix"], it["max_filters"], it["max_total_bytes"]) for it in self.ask("template", "list")]

        self.assertEqual(bounds(), [("", None, None), ("t:", 5000, None)])
        self.upgrade(templates=[{**tenants, "maxTotalBytes": 10**8}])
        self.assertEqual(bounds(), [("", None, None), ("t:", None, 10**8)])

    def test_an_upgrade_edits_a_policy_and_keeps_the_keys_and_the_expiry(self):
        day = {"name": "day", "capacity": 1000, "ttl": "24h"}
        self.upgrade(filters=[{**day, "maxBytes": "1MiB", "protect": True}])
        self.ask("add", "day", "key")
        before = self.ask("info", "day")
        self.assertEqual(before["policy"], {**NO_POLICY, "ttl_seconds": 86400, "max_bytes": 1 << 20, "protect": True})

        edits = {"ttl": "48h", "idleTtl": "7d", "maxBytes": "none", "protect": False, "whenFull": "degrade"}
        self.upgrade(filters=[{**day, **edits}])
        after = self.ask("info", "day")
        self.assertEqual(after["policy"], {**NO_POLICY, "ttl_seconds": 86400, "idle_ttl_seconds": 7 * 86400})
        self.assertEqual(after["spec"]["when_full"], "degrade")
        self.assertEqual(after["digest"], before["digest"])
