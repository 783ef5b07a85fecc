"""What the chart's tests share."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

CHART = Path(__file__).resolve().parent.parent
METRICS_OF_SHARDS = {"bloomsmith_shard_up", "bloomsmith_unfinished_changes"}


class Failed(AssertionError):
    pass


def run(*command, stdin=""):
    """Returns a command's output, or raises Failed with it."""
    command = [str(word) for word in command]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failed(f"{' '.join(command)}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def failure(*command, stdin=""):
    """Returns all the output of a command that must fail."""
    done = subprocess.run([str(it) for it in command], input=stdin, capture_output=True, text=True)
    expect(done.returncode != 0, True, f"{command} fails")
    return done.stdout + done.stderr


def expect_in(part, text):
    if part not in text:
        raise Failed(f"expected {part!r} in {text!r}")


def expect(actual, expected, what):
    if actual != expected:
        raise Failed(f"{what}: expected {expected!r}, got {actual!r}")


def eventually(check, seconds=180):
    """Calls `check` until it does not raise Failed."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except Failed:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def server_binary():
    if os.environ.get("BLOOMSMITH_BIN"):
        return os.environ["BLOOMSMITH_BIN"]
    manifest = CHART.parent / "Cargo.toml"
    log = run("cargo", "build", "--manifest-path", manifest, "--workspace", "--bins", "--message-format=json")
    built = [it for it in map(json.loads, log.splitlines()) if it.get("executable")]
    return next(it["executable"] for it in built if it["target"]["name"] == "bloomsmith")


def free_addresses(count=2):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{it.getsockname()[1]}" for it in sockets]


def dashboard():
    return json.loads((CHART / "files/dashboard.json").read_text())


def check_metrics(scrape, is_sharded=False):
    """Has promtool judge a scrape, which must have every metric of the dashboard and the rules."""
    run("promtool", "check", "metrics", stdin=scrape)
    users = json.dumps(dashboard()) + (CHART / "files/alerts.yaml").read_text()
    named = set(re.findall(r"bloomsmith_\w+", users))
    served = set(re.findall(r"^\w+", scrape, re.MULTILINE))
    expect(bool(named), True, "some metric is named")
    expect(named - served, set() if is_sharded else METRICS_OF_SHARDS, "metrics that are named and not served")
    return named
