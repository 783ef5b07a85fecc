"""Real servers on loopback, which end with the test that started them."""

import contextlib
import json
import os
import re
import secrets
import signal
import socket
import tempfile
import time
from pathlib import Path

from programs import BLOOMSMITH, Client, attempt, run, start


def scratch(test):
    directory = tempfile.TemporaryDirectory(prefix="bloomsmith ")
    test.addCleanup(directory.cleanup)
    return Path(directory.name)


def eventually(check, what):
    deadline = time.monotonic() + 120
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return result


class Server:
    def __init__(self, test, *flags, listen="127.0.0.1:0"):
        directory = scratch(test)
        self.log = directory / "log"
        self.flags = ["--data-dir", directory / "data", *flags]
        self.address = listen
        test.addCleanup(self.kill)
        self.start()

    def start(self):
        """Starts it again after `kill`, at the same address and on the same data."""
        with self.log.open("w") as log:
            command = [BLOOMSMITH, "serve", "--listen", self.address, *self.flags]
            self.process = start(command, stderr=log)
        self.address = eventually(self.listening, "a server to listen")[1]

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        # Its threads can answer a call before the signal reaches them.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def listening(self):
        if self.process.poll() is not None:
            raise AssertionError(f"the server ended:\n{self.log.read_text()}")
        return re.search(r"listening on (127\.0\.0\.1:\d+)\s", self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()


class Security:
    """A certificate for localhost and 127.0.0.1 from an authority of its own, and tokens."""

    def __init__(self, test):
        directory = scratch(test)
        request = ["openssl", "req", "-x509", "-nodes", "-days", "1", "-newkey", "ec"]
        request += ["-pkeyopt", "ec_paramgen_curve:P-256"]
        run(*request, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.crt", cwd=directory)
        request += ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        request += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
        run(*request, "-subj", "/CN=tls", "-keyout", "tls.key", "-out", "tls.crt", cwd=directory)

        self.ca, self.token_file = directory / "ca.crt", directory / "admin-token"
        self.token = secrets.token_hex(16)
        self.token_file.write_text(f"{self.token}\r\n{secrets.token_hex(16)}\r\n")
        (directory / "replica-token").write_text(secrets.token_hex(16))
        self.flags = ["--tls-cert", directory / "tls.crt", "--tls-key", directory / "tls.key"]
        self.flags += ["--admin-token-file", self.token_file]
        self.replica_flags = [*self.flags, "--tls-ca", self.ca]
        self.replica_flags += ["--replica-token-file", directory / "replica-token"]
        self.variables = {"BLOOMSMITH_TLS_CA": self.ca, "BLOOMSMITH_TOKEN_FILE": self.token_file}


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for held in sockets:
            held.bind(("127.0.0.1", 0))
            # A port that is bound but not listening refuses connections, is given to no other
            # socket, and can still be bound by a server that asks for it.
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets], stack.pop_all()


def cluster(test, security=None):
    """Returns three replicas that are ready, and a client of all three."""
    return start_together(test, 3, "--replicas", ",", security)


def two_shards(test):
    """Returns two shards of one server that are ready, and a client of both."""
    return start_together(test, 2, "--shards", ";", None)


def start_together(test, count, list_flag, separator, security):
    addresses, reservation = free_addresses(count)
    test.addCleanup(reservation.close)
    flags, variables = (security.replica_flags, security.variables) if security else ([], {})
    listed = separator.join(addresses)
    servers = [Server(test, list_flag, listed, *flags, listen=at) for at in addresses]
    client = Client(",".join(addresses), **variables)
    wait_until_ready(client)
    return servers, client


def wait_until_ready(client):
    """Waits until each of the client's servers says that all of them are ready."""
    addresses = client.address.split(",")

    def formed(address):
        command = [BLOOMSMITH, "status", "--json", "--server", address]
        status = json.loads(attempt(*command, variables=client.variables).stdout or "{}")
        states = [replica["state"] for replica in status.get("replicas", [])]
        return states == ["ready"] * len(addresses) and status["ready"] and not status["changing"]

    eventually(lambda: all(map(formed, addresses)), "a cluster to be ready")
