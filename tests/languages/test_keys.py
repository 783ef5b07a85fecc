"""A key is the same in every language. Each driver spells the samples in its own."""

import itertools
import unittest

from programs import LANGUAGES, Client
from servers import Server, scratch

LINES = [b" a b ", "Grüße, café".encode(), "🌸".encode(), b"\x00\xff", b"k" * 65536]
INTS = [-1, 2**53 + 1, 2**63 - 1]


class Keys(unittest.TestCase):
    def create(self, name):
        self.client.create(f"{name}:plain")
        self.client.create(f"{name}:packed")
        self.client.create(f"{name}:ints", "--key-type=int64")

    def setUp(self):
        self.client = Client(Server(self).address)
        for language in LANGUAGES:
            self.create(language)
            new = self.client.drive(language, "add-samples", language)
            self.assertEqual(new, ["111111", "111111", "111"], language)

    def test_every_language_finds_the_keys_of_every_other_and_no_near_miss(self):
        for reader, writer in itertools.product(LANGUAGES, repeat=2):
            with self.subTest(reader=reader, writer=writer):
                found = self.client.drive(reader, "find-samples", writer)
                self.assertEqual(found, ["111111000000", "111111000000", "111000"])

    def test_every_language_sets_the_bits_that_the_cli_sets(self):
        file = scratch(self) / "keys"
        file.write_bytes(b"\n".join(LINES))
        self.create("cli")
        self.client.cli("add", "cli:plain", "--file", file)
        self.client.cli("add", "cli:plain", "")
        self.client.cli("add", "cli:ints", "--", *INTS)
        texts, ints = self.client.digest("cli:plain"), self.client.digest("cli:ints")
        for language in LANGUAGES:
            with self.subTest(language):
                self.assertEqual(self.client.digest(f"{language}:plain"), texts)
                self.assertEqual(self.client.digest(f"{language}:packed"), texts)
                self.assertEqual(self.client.digest(f"{language}:ints"), ints)
