"""Long streams end, with every answer in its place."""

import random
import unittest
from concurrent.futures import ThreadPoolExecutor

from programs import HERE, LANGUAGES, Client, attempt
from servers import Server, scratch


class Streams(unittest.TestCase):
    def setUp(self):
        self.client = Client(Server(self).address)
        self.directory = scratch(self)

    def write(self, name, keys):
        path = self.directory / name
        path.write_text("\n".join(keys))
        return path

    def check_answers(self, replies, expected, batch):
        self.assertEqual(len(replies), -(-len(expected) // batch))
        for number, reply in enumerate(replies):
            self.assertEqual(reply, expected[number * batch :][:batch], f"reply {number}")

    def move(self, count, batch, pace):
        # Answers without a pattern show any reply that is lost, repeated or out of order.
        answers = "1" + "".join(random.Random(1).choices("01", k=count - 1))
        keys = [f"key{i}" if yes == "1" else "key0" for i, yes in enumerate(answers)]
        adds = self.write("adds", keys)
        queries = self.write("queries", (f"key{i}" for i in range(count)))

        def check(language):
            def stream(call, name, path):
                return self.client.drive(language, "stream", call, name, batch, path, pace)

            streamed, bulk = f"{language}:streamed", f"{language}:bulk"
            self.client.create(streamed)
            self.client.create(bulk)
            self.check_answers(stream("add", streamed, adds), answers, batch)
            self.check_answers(stream("contains", streamed, queries), answers, batch)
            self.assertEqual(stream("bulk", bulk, adds), [f"{count} {answers.count('1')}"])
            self.assertEqual(self.client.digest(bulk), self.client.digest(streamed))

        with ThreadPoolExecutor() as pool:
            checks = {language: pool.submit(check, language) for language in LANGUAGES}
        for language, done in checks.items():
            with self.subTest(language):
                done.result()

    def test_a_million_keys_through_each_call(self):
        self.move(1_000_000, batch=4093, pace="fast")

    def test_one_key_messages_with_a_slow_reader(self):
        self.move(100_000, batch=1, pace="slow")

    def test_a_refused_stream_ends_with_the_servers_error(self):
        keys = self.write("keys", (f"key{i}" for i in range(500_000)))
        for language in LANGUAGES:
            for call in "add", "bulk":
                with self.subTest(language, call=call):
                    command = [
                        HERE / "drive",
                        language,
                        "stream",
                        call,
                        "nowhere",
                        1000,
                        keys,
                        "fast",
                    ]
                    done = attempt(*command, variables=self.client.variables)
                    self.assertNotEqual(done.returncode, 0)
                    self.assertRegex(done.stderr, "NOT_FOUND|NotFound")

    def test_the_timing_drivers_count_every_key(self):
        keys = self.directory / "keys"
        keys.write_bytes(random.Random(1).randbytes(16 * 2 * 2500))
        for language in LANGUAGES:
            for mode in "unary", "stream":
                with self.subTest(language, mode=mode):
                    name = f"{language}:{mode}"
                    self.client.create(name)
                    args = ["time", mode, self.client.address, name, 1000, keys]
                    counts = [line.split()[0] for line in self.client.drive(language, *args)]
                    self.assertEqual(counts, ["2500", "2500", "0"])
