"""A client that writes and checks without a pause, through the SDK with its default retries."""

import random
import subprocess
import threading
import time

from tools import Failed, expect

KEYS_PER_BATCH = 20
# Between rounds, and between checks on a new connection.
PAUSE_SECONDS = (0.02, 1)


class Stream:
    """A command that prints a line for each key, and exits at the first error of the SDK."""

    def __init__(self, cli, *args):
        self.command, self.process = [*cli.command, *args], None

    def ask(self, keys):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = self.process or subprocess.Popen(self.command, text=True, **pipes)
        try:
            print(*keys, sep="\n", file=self.process.stdin, flush=True)
            lines = [self.process.stdout.readline().rstrip("\n") for _ in keys]
        except BrokenPipeError:
            lines = [""]
        if not all(lines):
            raise Failed(self.close())
        return lines

    def close(self):
        process, self.process = self.process, None
        return process and process.communicate()[1]


class Load:
    """Adds keys on one connection. Looks for each at once on another, and for old ones on new ones."""

    def __init__(self, writer, reader, name, pauses=PAUSE_SECONDS):
        self.reader, self.name = reader, name
        # `dedup` prints a key once its add is acknowledged.
        self.adds, self.queries = Stream(writer, "dedup", name), Stream(reader, "contains", name)
        self.acknowledged, self.false_negatives, self.errors = [], [], []
        self.sent, self.slowest = 0, 0.0
        self.stopping = threading.Event()
        self.write_and_check()
        self.slowest = 0.0
        jobs = zip([self.write_and_check, self.check_on_a_new_connection], pauses, strict=True)
        self.threads = [threading.Thread(target=self.repeat, args=it, daemon=True) for it in jobs]
        for thread in self.threads:
            thread.start()

    def repeat(self, job, pause):
        while not self.stopping.wait(pause):
            try:
                job()
            except Failed as error:
                self.errors.append(str(error))

    def write_and_check(self):
        keys = [f"key-{self.sent + it}" for it in range(KEYS_PER_BATCH)]
        self.sent += len(keys)
        began = time.monotonic()
        expect(self.adds.ask(keys), keys, "the acknowledged keys")
        self.acknowledged += keys
        self.judge(self.queries.ask(keys + self.sample()))
        self.slowest = max(self.slowest, time.monotonic() - began)

    def check_on_a_new_connection(self):
        self.judge(self.reader("contains", self.name, *self.sample()).splitlines())

    def sample(self):
        return random.sample(self.acknowledged, KEYS_PER_BATCH)

    def judge(self, answers):
        self.false_negatives += [it for it in answers if not it.startswith("maybe\t")]

    def take_errors(self):
        return [self.errors.pop(0) for _ in range(len(self.errors))]

    def stop(self):
        self.stopping.set()
        for thread in self.threads:
            thread.join()
        self.adds.close()
        self.queries.close()
