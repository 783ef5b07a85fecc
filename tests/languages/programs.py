"""Runs the CLI and other programs."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BLOOMSMITH = Path(os.environ["BLOOMSMITH_BIN"]).resolve()

# Only there to turn a hang into a failure.
HANG_TIMEOUT_SECONDS = 900


def start(command, variables=None, **options):
    """Starts a program with none of the caller's own BLOOMSMITH_* variables."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("BLOOMSMITH_")}
    env |= {name: str(value) for name, value in (variables or {}).items()}
    return subprocess.Popen([str(word) for word in command], env=env, **options)


def attempt(*command, variables=None, cwd=None):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(command, variables, cwd=cwd, text=True, start_new_session=True, **pipes) as process:
        try:
            out, err = process.communicate(timeout=HANG_TIMEOUT_SECONDS)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def run(*command, **options):
    """Returns the lines that a program prints, which must succeed."""
    done = attempt(*command, **options)
    if done.returncode != 0:
        raise AssertionError(f"{command} failed:\n{done.stdout[-1000:]}\n{done.stderr[-4000:]}")
    return done.stdout.splitlines()


def http_status(address, path):
    """The status with which a service answers a GET."""
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def copy_checkout(target):
    """Copies the files that a clone would have, as they are now."""
    for name in run("git", "ls-files", cwd=ROOT):
        if os.path.lexists(ROOT / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, target / name, follow_symlinks=False)


class Client:
    """The CLI, with the variables that lead it and the libraries to a server."""

    def __init__(self, address, **variables):
        self.address = address
        self.variables = {"BLOOMSMITH_SERVER": address, **variables}

    def cli(self, *args):
        return run(BLOOMSMITH, *args, variables=self.variables)

    def create(self, name, *flags):
        """The rate is so low that no test meets a false positive."""
        self.cli("create", name, "--capacity=1M", "--fp-rate=1e-9", *flags)

    def digest(self, name):
        return json.loads("".join(self.cli("info", name, "--json")))["digest"]
