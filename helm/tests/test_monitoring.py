"""The rules and the dashboard, against promtool and a real server. Needs BLOOMSMITH_BIN or cargo."""

import json
import re
import shutil
import subprocess
import tempfile
import unittest
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path

import yaml
from tools import CHART, check_metrics, dashboard, eventually, free_addresses, run, server_binary

RULE_FILES = [CHART / f"files/{it}.yaml" for it in ["alerts", "backup-alerts", "follower-alerts"]]
RUNBOOK = "https://wiki.example.com/bloomsmith"


def rendered_rules(backup):
    """The rules by name. The other templates are left out, since a backup needs more values there."""
    values = {"backup": backup, "monitoring": {"rules": {"enabled": True, "runbookUrl": RUNBOOK}}}
    with tempfile.TemporaryDirectory() as chart:
        shutil.copytree(CHART, chart, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.schema.json"))
        for template in Path(chart, "templates").iterdir():
            if template.suffix != ".tpl" and template.name != "monitoring.yaml":
                template.unlink()
        text = run("helm", "template", "r", chart, "--namespace=ns", "--values=-", stdin=json.dumps(values))
    groups = yaml.safe_load(text)["spec"]["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


def make_certificate(directory):
    """Runs the command of docs/security.md."""
    section = (CHART.parent / "docs/security.md").read_text().split("## Making a certificate")[1]
    script = section.split("```")[1].removeprefix("sh")
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, capture_output=True)


class Monitoring(unittest.TestCase):
    def test_alerts_fire_when_they_should(self):
        run("promtool", "check", "rules", *RULE_FILES)
        run("promtool", "test", "rules", *[CHART / f"tests/{it}alerts.yaml" for it in ["", "follower-", "shard-"]])

    def test_every_alert_links_its_runbook(self):
        page = (CHART.parent / "docs/operations.md").read_text()
        rules = [rule for file in RULE_FILES for rule in yaml.safe_load(file.read_text())["groups"][0]["rules"]]
        for rule in rules:
            self.assertEqual(rule["annotations"]["runbook_url"], f"docs/operations.md#{rule['alert'].lower()}")
        self.assertCountEqual(re.findall(r"^### (Bloomsmith\w+)$", page, re.MULTILINE), [it["alert"] for it in rules])

    def test_the_chart_sets_the_runbook_and_the_age_of_backups(self):
        self.assertNotIn("BloomsmithBackupOld", rendered_rules({"enabled": False}))
        rules = rendered_rules({"enabled": True, "maxAgeHours": 170})
        expression = rules["BloomsmithBackupOld"]["expr"]
        self.assertEqual(re.findall(r"\d{2,}", expression), ["170", "170", "3600", "170"])
        self.assertEqual(expression.count('namespace="ns"'), 2)
        for name, rule in rules.items():
            self.assertEqual(rule["annotations"]["runbook_url"], f"{RUNBOOK}#{name.lower()}")

    def test_the_dashboards_queries_parse(self):
        queries = [it["expr"] for panel in dashboard()["panels"] for it in panel["targets"]]
        rules = [{"record": f"q{n}", "expr": it.replace("$__rate_interval", "1m")} for n, it in enumerate(queries)]
        groups = {"groups": [{"name": "dashboard", "rules": rules}]}
        run("promtool", "check", "rules", "/dev/stdin", stdin=json.dumps(groups))

    def test_a_replica_serves_every_metric_that_is_named(self):
        address, admin = free_addresses()
        self.serve(address, f"--replicas={address}", f"--admin-listen={admin}")
        check_metrics(self.scrape_when_used(address, admin))

    def test_a_replica_of_a_shard_serves_them_with_its_shard(self):
        address, admin, other = free_addresses(3)
        # A shard of one would have no members.
        shards = f"--shards={address},{other}"
        self.serve(address, shards, f"--admin-listen={admin}")
        self.serve(other, shards)
        scrape = self.scrape_when_used(address, admin)
        check_metrics(scrape, is_sharded=True)
        users = [it["expr"] for panel in dashboard()["panels"] for it in panel["targets"]]
        users += [it["expr"] for it in yaml.safe_load(RULE_FILES[0].read_text())["groups"][0]["rules"]]
        by_shard = {name for it in users if "shard)" in it for name in re.findall(r"bloomsmith_\w+", it)}
        self.assertIn("bloomsmith_members", by_shard)
        for name in by_shard:
            self.assertRegex(scrape, rf'\n{name}{{.*shard="0"')

    @cached_property
    def directory(self):
        directory = self.enterContext(tempfile.TemporaryDirectory())
        make_certificate(directory)
        return directory

    def serve(self, address, *flags):
        files = {"tls-cert": "tls.crt", "tls-key": "tls.key", "tls-ca": "ca.crt", "data-dir": address}
        paths = [f"--{flag}={self.directory}/{name}" for flag, name in files.items()]
        server = subprocess.Popen([server_binary(), "serve", f"--listen={address}", *paths, *flags])
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)

    def scrape_when_used(self, address, admin):
        client = [server_binary(), "--server", address, f"--tls-ca={self.directory}/ca.crt"]
        eventually(lambda: run(*client, "create", "f", "--capacity=9"), 60)
        eventually(lambda: run(*client, "template", "set", "t:", "--capacity=9", "--max-filters=9"), 60)
        connection = HTTPConnection(admin, timeout=60)
        self.addCleanup(connection.close)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()
