"""What every library must do on one server. Each scenario is written once."""

import json
import re
import struct
import time

from grpc import StatusCode

from conformance import HANG_TIMEOUT_SECONDS, in_every_language, key
from programs import ROOT, Client
from proxies import Refuser, Relay, nginx
from servers import Security, Server, eventually, free_addresses, scratch

MIB = 1 << 20
TEXTS = ["", " a b ", "Grüße, caf\u00e9", "🌸", "a\0b", "\ufeffmark", "k" * 70_000]
NEAR_TEXTS = [" ", "a b", "Grüße, cafe\u0301", "\ufffd", "a", "mark", "k" * 69_999]
INTS = [0, -1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
NEAR_INTS = [1, 2**32 - 1, -(2**31), 2**53, 2**63 - 2, 1 - 2**63]

# A name with an empty label does not fit in a DNS query, so its lookup fails without one.
UNRESOLVABLE = "no..name:50051"

# The reasons whose kind has another name, and those after which a change may have been applied.
KINDS = {
    "DEADLINE_EXCEEDED": "timeout",
    **dict.fromkeys(["SHUTTING_DOWN", "BUSY", "NO_MAJORITY", "NO_WRITER"], "unavailable"),
    **dict.fromkeys(["INTERRUPTED", "NOT_READY", "TRANSPORT"], "unavailable"),
}
UNCERTAIN = {"STORAGE_FAILED", "NO_MAJORITY", "INTERRUPTED", "DEADLINE_EXCEEDED", "TRANSPORT"}
RETRYABLE_KINDS = {"unavailable", "timeout", "peer_failed"}


def reasons():
    contract = (ROOT / "proto/bloomsmith/v1/error.proto").read_text()
    return re.findall(r"^  ERROR_REASON_(\w+) = [1-9]", contract, re.MULTILINE)


def bulk(name, count, modulo=None, width=8):
    return {"name": name, "count": count, "modulo": modulo or max(count, 1), "width": width}


@in_every_language
class Calls:
    def setUp(self):
        self.server = Server(self, "--max-memory=64MiB")
        self.cli = Client(self.server.address)

    def digest_of_cli(self, name, keys, *flags):
        self.cli.cli("create", name, "--capacity=100000", "--fp-rate=1e-12", *flags)
        file = scratch(self) / "keys"
        # A line of text cannot hold these.
        binary = [key for key in keys if b"\0" in key or key.startswith("\ufeff".encode())]
        file.write_bytes(b"first\n" + b"\n".join(key for key in keys if key not in binary))
        self.cli.cli("add", name, "--file", file)
        self.cli.cli("add", name, "--hex", *(key.hex() for key in binary))
        return self.cli.digest(name)

    def test_keys_set_the_bits_that_the_cli_sets(self):
        driver = self.connect(self.cli)
        composite = b"\x02\0\0\0\xc3\xa9\x08\0\0\0" + struct.pack("<q", -2) + b"\0\0\0\0"
        values = ["first", *TEXTS[1:], b"\x00\xff\xfe", ("\u00e9", -2, b"")]
        lines = [text.encode() for text in TEXTS[1:]] + [b"\x00\xff\xfe", composite]
        expected = self.digest_of_cli("cli", lines)
        driver.create("singly")
        driver.create("together")
        self.assertEqual([driver.add("singly", value) for value in values], ["n"] * len(values))
        self.assertEqual(driver.add_all("together", values), "n" * len(values))
        self.assertEqual([self.cli.digest("singly"), self.cli.digest("together")], [expected] * 2)

        driver.create("texts")
        self.assertEqual(driver.add_all("texts", TEXTS + TEXTS), "n" * 7 + "s" * 7)
        self.assertEqual(driver.contains_all("texts", TEXTS + NEAR_TEXTS), "y" * 7 + "-" * 7)
        self.assertEqual([driver.contains("texts", text.encode()) for text in TEXTS], ["y"] * 7)
        self.assertEqual(self.cli.cli("contains", "texts", ""), ["maybe\t"])
        self.assertEqual(driver.contains_all("texts", ["", ""]), "yy")
        self.assertEqual(driver.add_all("texts", [("ab", "c"), ("a", "bc"), ("ab", b"c")]), "nns")
        self.assertEqual(driver.add("texts", b"k" * MIB), "n")
        self.assertEqual(driver.add_all("texts", []), "")

        driver.create("ints", key_type="int64")
        self.assertEqual(driver.add_all("ints", INTS), "n" * 6)
        self.assertEqual(driver.contains_all("ints", INTS + NEAR_INTS), "y" * 6 + "-" * 6)
        self.assertEqual([driver.add("ints", value) for value in (2**64 - 1, 2**63)], ["s", "s"])
        self.cli.cli(
            "create", "cli:ints", "--capacity=100000", "--fp-rate=1e-12", "--key-type=int64"
        )
        self.cli.cli("add", "cli:ints", "--", *INTS)
        self.assertEqual(self.cli.digest("ints"), self.cli.digest("cli:ints"))

    def test_a_filters_life(self):
        driver = self.connect(self.cli)
        driver.create("a")
        self.assertEqual([driver.add("a", "x"), driver.add("a", "x")], ["n", "s"])
        driver.create("a")
        info = driver.ok("info", name="a")
        self.assertEqual(
            [info[it] for it in ("name", "capacity", "estimated_count")], ["a", 10**5, 1]
        )
        self.assertEqual(info["part_count"], 1)
        driver.create("b")
        self.assertEqual(driver.ok("merge", name="b", source="a"), 1)
        driver.ok("clear", name="a")
        self.assertNotEqual(driver.ok("info", name="a")["uid"], info["uid"])
        self.assertEqual([driver.contains("a", "x"), driver.contains("b", "x")], ["-", "y"])
        driver.fails("filter_exists", "rename", name="b", new_name="a", replace=False)
        driver.ok("rename", name="b", new_name="a", replace=True)
        self.assertEqual(driver.contains("a", "x"), "y")
        driver.create("a:day", window_ms=86_400_000)
        spec = json.loads("".join(self.cli.cli("info", "a:day", "--json")))["spec"]
        self.assertEqual((spec["window_seconds"], spec["fp_rate"]), (86_400, 1e-12))
        self.assertEqual(driver.ok("list", prefix=""), ["a", "a:day"])
        driver.ok("delete", name="a")
        self.assertEqual(driver.ok("list", prefix="a"), ["a:day"])

        # The driver returns with its client open.
        driver.process.stdin.close()
        self.assertEqual(driver.process.wait(HANG_TIMEOUT_SECONDS), 0)

    def test_refusals_have_their_kinds_and_fail_no_other_call(self):
        driver = self.connect(self.cli)
        driver.create("f")
        driver.create("small", capacity=10)
        spec = {"capacity": 5, "fp_rate": 0.01}
        driver.fails("filter_exists", "create", name="f", **spec)
        driver.fails("invalid_name", "create", name="a b", **spec)
        driver.fails("invalid_spec", "create", name="g", **spec | {"fp_rate": 2})
        driver.fails("memory_exhausted", "create", name="g", **spec | {"capacity": 10**10})
        driver.fails("incompatible", "merge", name="small", source="f")
        driver.fails("wrong_key_type", "add_all", name="f", keys=[key("a"), key(1)])
        driver.fails("filter_not_found", "add_all", name="g", keys=[])
        driver.fails("filter_not_found", "bulk_add", **bulk("g", 0))
        driver.fails("filter_not_found", "delete", name="g")

        cases = [
            ("f", "a", "n"),
            ("g", "b", "filter_not_found"),
            ("f", "c", "n"),
            # On a stream, an empty name would mean the filter of the message before.
            ("", "d", "invalid_name"),
            ("f", 1, "wrong_key_type"),
            ("f", "k" * (MIB + 1), "invalid_batch"),
            ("f", "e", "n"),
        ]
        calls = [{"do": "add", "name": name, "key": key(value)} for name, value, _ in cases]
        replies = driver.ok("together", calls=calls)
        outcomes = [reply.get("ok") or reply["error"] for reply in replies]
        self.assertEqual(outcomes, [outcome for _, _, outcome in cases])
        self.assertFalse(any(reply.get("uncertain") for reply in replies), replies)
        self.assertEqual(driver.contains_all("f", "abcde"), "y-y-y")

        racing = [{"do": "add", "name": "f", "key": key(f"race{n % 10}")} for n in range(60)]
        answers = [reply["ok"] for reply in driver.ok("together", calls=racing)]
        self.assertEqual([sorted(answers[n::10]) for n in range(10)], [["n"] + ["s"] * 5] * 10)

    def test_a_bad_key_fails_alone_after_a_lost_reply(self):
        self.cli.create("f")
        refuser = Refuser(self, self.server.address)
        driver = self.connect(Client(refuser.address))
        self.cli.cli("add", "f", "old")
        refuser.refusals = [(StatusCode.UNAVAILABLE, "ERROR_REASON_INTERRUPTED")]
        values = "old", "fresh", "k" * (MIB + 1)
        calls = [{"do": "add", "name": "f", "key": key(value)} for value in values]
        old, fresh, bad = driver.ok("together", calls=calls)
        self.assertIn(old.get("ok"), ("u", "s"))
        self.assertEqual((fresh, bad.get("error")), ({"ok": "n"}, "invalid_batch"))

    def test_adds_to_a_filter_without_memory_are_not_tried_one_by_one(self):
        refuser = Refuser(self, self.server.address)
        driver = self.connect(Client(refuser.address))
        count = 200
        refusal = StatusCode.RESOURCE_EXHAUSTED, "ERROR_REASON_MEMORY_EXHAUSTED"
        refuser.refusals = [refusal] * 3 * count
        # All calls are made before the first is refused.
        refuser.gate.clear()
        calls = [{"do": "add", "name": "f", "key": key(str(number))} for number in range(count)]
        driver.send("together", calls=calls)
        time.sleep(1)
        refuser.gate.set()
        self.assertEqual([it.get("error") for it in driver.value()], ["memory_exhausted"] * count)
        self.assertLess(3 * count - len(refuser.refusals), count // 2)

    def test_every_reason_of_the_contract_has_its_kind(self):
        refuser = Refuser(self, self.server.address)
        driver = self.connect(Client(refuser.address), retries=0)
        for reason in reasons():
            with self.subTest(reason):
                kind = KINDS.get(reason, reason.lower())
                code = StatusCode.UNAVAILABLE if kind == "unavailable" else StatusCode.ABORTED
                refuser.refusals = [(code, f"ERROR_REASON_{reason}")]
                error = driver.fails(kind, "create", name="f", capacity=1, fp_rate=0.01)
                self.assertIn("refused by the test", error["message"])
                self.assertEqual(error["uncertain"], reason in UNCERTAIN)
                self.assertEqual(error["retryable"], kind in RETRYABLE_KINDS)
        refuser.refusals = [(StatusCode.ABORTED, "ERROR_REASON_OF_A_LATER_RELEASE")]
        driver.fails("unexpected", "info", name="f")

    def test_only_a_try_that_may_have_landed_makes_an_add_unknown(self):
        self.cli.create("f")
        self.cli.cli("add", "f", "old")
        refuser = Refuser(self, self.server.address)
        driver = self.driver(Client(refuser.address).variables)
        for reason, answers in ("NO_WRITER", "sn"), ("INTERRUPTED", "un"):
            # A new stream, since the refuser lets one that it has taken go on.
            driver.ok("connect")
            refuser.refusals = [(StatusCode.UNAVAILABLE, f"ERROR_REASON_{reason}")]
            self.assertEqual(driver.add_all("f", ["old", reason]), answers)
            self.assertEqual(driver.add("f", "old"), "s")

    def test_lost_replies(self):
        relay = Relay(self, self.server.address)
        driver = self.connect(Client(relay.address))
        driver.create("f")
        self.assertEqual(driver.add("f", "first"), "n")

        # The connection goes silent. A large call is sent again too.
        for value in "silent", "k" * (MIB // 2):
            relay.mute()
            self.assertIn(driver.add("f", value), "u" if value == "silent" else "un")
            self.assertEqual(driver.add("f", value), "s")

        relay.mute()
        driver.send("add", name="f", key=key("cut"))
        eventually(lambda: self.cli.cli("contains", "f", "--only=maybe", "cut"), "the add")
        relay.cut()
        self.assertEqual(driver.value(), "u")

        # A stream that ended while it was idle leaves no add in doubt.
        self.assertEqual(driver.add("f", "first"), "s")
        relay.cut()
        time.sleep(1)
        self.assertEqual(driver.add("f", "first"), "s")

    def test_bulk_gives_every_answer_in_order(self):
        driver = self.connect(self.cli)
        for name in "streamed", "bulk", "wide":
            driver.create(name)
        answers = driver.ok("add_stream", **bulk("streamed", 100_000, modulo=61_003))
        self.assertTrue(answers == "n" * 61_003 + "s" * 38_997)
        answers = driver.ok("contains_stream", **bulk("streamed", 100_000))
        self.assertTrue(answers == "y" * 61_003 + "-" * 38_997)
        summary = driver.ok("bulk_add", **bulk("bulk", 100_000, modulo=61_003))
        self.assertEqual(summary, {"key_count": 100_000, "new_count": 61_003, "uncertain": False})
        self.assertEqual(self.cli.digest("bulk"), self.cli.digest("streamed"))

        # More than one message takes, by count and by bytes.
        self.assertEqual(driver.ok("add_stream", **bulk("wide", 20, width=MIB // 2)), "n" * 20)
        numbers = [f"{number * 7:08}" for number in range(10_000)]
        self.assertTrue(driver.contains_all("bulk", numbers) == "y" * 8715 + "-" * 1285)
        self.assertEqual(driver.add_all("wide", [it * MIB for it in "abcdea"]), "nnnnns")
        self.assertEqual(driver.ok("add_stream", **bulk("wide", 0)), "")
        driver.fails("filter_not_found", "contains_stream", **bulk("none", 10**9))

    def test_bulk_goes_on_through_broken_connections(self):
        relay = Relay(self, self.server.address)
        driver = self.connect(Client(relay.address))
        driver.create("f")
        driver.send("add_stream", **bulk("f", 100_000, width=200))
        first = "0" * 200
        eventually(lambda: self.cli.cli("contains", "f", "--only=maybe", first), "the first key")
        relay.cut()
        answers = driver.value()
        self.assertEqual((len(answers), set(answers) - {"n", "u"}), (100_000, set()))
        self.assertTrue(
            driver.ok("contains_stream", **bulk("f", 100_000, width=200)) == "y" * 10**5
        )

    def test_streams_outlast_the_limit_of_nginx_on_a_request(self):
        driver = self.connect(Client(nginx(self, self.server.address)))
        driver.create("f")
        answers = driver.ok("add_stream", **bulk("f", 40_000, modulo=30_000, width=100))
        self.assertTrue(answers == "n" * 30_000 + "s" * 10_000)
        self.assertEqual([driver.add("f", "k" * 200_000) for _ in range(8)], ["n"] + ["s"] * 7)

    def test_a_frozen_server_ends_calls_by_their_deadlines(self):
        driver = self.connect(self.cli)
        driver.create("f")
        self.assertEqual([driver.add("f", "a"), driver.contains("f", "a")], ["n", "y"])
        self.server.freeze()
        error = driver.fails("timeout", "add", name="f", key=key("b"), timeout_ms=100)
        self.assertTrue(error["uncertain"] and error["retryable"], error)
        driver.fails("cancelled", "contains", name="f", key=key("a"), cancel_after_ms=100)

        # One call's deadline is not another's, and a lone server keeps its whole timeout.
        query = {"do": "contains", "name": "f", "key": key("a")}
        driver.send("together", calls=[query | {"timeout_ms": 100}, query])
        time.sleep(1.5)
        self.server.thaw()
        late, patient = driver.value()
        self.assertEqual((late.get("error"), patient), ("timeout", {"ok": "y"}))
        # Replies to the calls that gave up must not go to later ones.
        self.assertEqual([driver.contains("f", "c"), driver.add("f", "a")], ["-", "s"])

    def test_bulk_reads_no_further_than_the_server_takes(self):
        driver = self.connect(Client(self.server.address, BLOOMSMITH_TIMEOUT="2s"))
        driver.create("f")
        self.server.freeze()
        driver.fails("timeout", "bulk_add", **bulk("f", 10**9, width=1000))
        self.assertLess(driver.ok("produced"), 100_000)


@in_every_language
class Searches:
    def setUp(self):
        self.server = Server(self)
        self.cli = Client(self.server.address)
        self.library = self.connect(self.cli)

    def fill(self, name, values, **spec):
        self.library.create(name, **spec)
        self.library.add_all(name, values)

    def test_by_names_and_by_prefix(self):
        driver = self.library
        for name, values in ("day:2", "bc"), ("day:10", "ab"), ("day:3", ""), ("other", "bd"):
            self.fill(name, values)
        self.assertEqual(driver.search("b", prefix="day:"), ["day:10", "day:2"])
        self.assertEqual(driver.search("b", prefix=""), ["day:10", "day:2", "other"])
        self.assertEqual(driver.search("b", names=["other", "day:2", "other"]), ["day:2", "other"])
        self.assertEqual(driver.search("d", prefix="day:"), [])

        counts = {"maybe": "yyy-y", "missing": [], "filter_count": 3}
        filters = [["day:10"], ["day:10", "day:2"], ["day:2"], [], ["day:10"]]
        for selection in {"prefix": "day:"}, {"names": ["day:3", "day:2", "day:10"]}:
            for any_only in False, True:
                found = driver.search_all("abcda", any_only=any_only, **selection)
                self.assertLess(found.pop("estimated_fp_rate"), 1e-12)
                self.assertEqual(found, counts | {"filters": [] if any_only else filters})
        found = driver.search_all([], prefix="day:")
        self.assertEqual((found["maybe"], found["filters"], found["filter_count"]), ("", [], 3))

    def test_the_rate_is_that_of_all_filters_together(self):
        for name in "a", "b", "c":
            self.fill(name, map(str, range(1000)), capacity=1000, fp_rate=0.01)
        one = self.library.search_all("x", names=["a"])["estimated_fp_rate"]
        self.assertTrue(0.001 < one < 0.012, one)
        three = self.library.search_all("x", prefix="")["estimated_fp_rate"]
        self.assertAlmostEqual(three, 1 - (1 - one) ** 3)

    def test_a_missing_filter_is_an_error_unless_it_is_allowed(self):
        driver = self.library
        self.fill("f", "a")
        names = ["z", "f", "g"]
        for selection in {"names": names}, {"prefix": "g"}:
            driver.fails("filter_not_found", "search", key=key("a"), **selection)
            driver.fails("filter_not_found", "search_all", keys=[], **selection)
        self.assertEqual(driver.search("a", names=names, allow_missing=True), ["f"])
        found = driver.search_all("ab", names=names, allow_missing=True)
        self.assertEqual(
            (found["filters"], found["missing"], found["filter_count"]),
            ([["f"], []], ["g", "z"], 1),
        )
        nothing = {"maybe": "--", "filters": [[], []], "filter_count": 0, "estimated_fp_rate": 0}
        found = driver.search_all("ab", prefix="g", allow_missing=True)
        self.assertEqual(found, nothing | {"missing": []})

        self.cli.cli("template", "set", "t:", "--capacity=1000")
        self.assertEqual(driver.search_all("ab", names=["t:a"]), nothing | {"missing": ["t:a"]})
        self.assertEqual(driver.search("a", prefix="t:"), [])

    def test_refusals_have_their_kinds(self):
        driver = self.library
        self.fill("texts", "a")
        self.fill("ints", [1], key_type="int64")
        for value, names in (1, ["texts"]), ("a", ["ints"]), ("a", ["texts", "ints"]):
            driver.fails("wrong_key_type", "search", key=key(value), names=names)
        for name in "texts", "ints":
            driver.fails("wrong_key_type", "search_all", keys=[key("a"), key(1)], names=[name])
        driver.fails("invalid_name", "search", key=key("a"), names=["texts", "a b"])
        driver.fails("invalid_batch", "search", key=key("k" * (MIB + 1)), names=["texts"])
        # No names must not come to mean all filters.
        driver.fails("invalid_request", "search", key=key("a"), names=[], allow_missing=True)

    def test_odd_keys(self):
        driver = self.library
        odd = [*TEXTS, b"\x00\xff\xfe", ("\u00e9", -2, b"")]
        self.fill("texts", odd)
        self.assertEqual([driver.search(it, names=["texts"]) for it in odd], [["texts"]] * 9)
        found = driver.search_all(odd + NEAR_TEXTS, names=["texts"])
        self.assertEqual(found["maybe"], "y" * 9 + "-" * 7)
        self.assertEqual(driver.search_all(["", ""], names=["texts"])["maybe"], "yy")

        # More bytes than one message takes.
        driver.add_all("texts", ["b" * MIB, "e" * MIB])
        found = driver.search_all([it * MIB for it in "abcde"], names=["texts"])
        self.assertEqual(found["filters"], [[], ["texts"], [], [], ["texts"]])

        self.fill("ints", INTS, key_type="int64")
        found = driver.search_all(INTS + NEAR_INTS, names=["ints"])
        self.assertEqual(found["maybe"], "y" * 6 + "-" * 6)
        self.assertEqual(driver.search(2**64 - 1, names=["ints"]), ["ints"])

    def test_more_keys_than_one_call_takes(self):
        numbers, divisors = range(9_003), [3, 5, 7]
        for divisor in divisors:
            self.fill(f"by:{divisor}", map(str, numbers[::divisor]))
        filters = [[f"by:{it}" for it in divisors if number % it == 0] for number in numbers]
        maybe = "".join("y" if names else "-" for names in filters)
        selection = {"names": ["by:3", "by:5", "by:7", "by:9"], "allow_missing": True}
        for count in 1000, 1001, 4096, len(numbers):
            for any_only in False, True:
                values = map(str, numbers[:count])
                found = self.library.search_all(values, any_only=any_only, **selection)
                self.assertTrue(found["maybe"] == maybe[:count])
                self.assertTrue(found["filters"] == ([] if any_only else filters[:count]))
                self.assertEqual((found["missing"], found["filter_count"]), (["by:9"], 3))

    def test_a_stacked_filter_has_the_keys_of_its_bases(self):
        driver = self.library
        self.cli.create("seeded", "--seed=7")
        driver.add("seeded", "a")
        self.fill("stack", "b")
        self.cli.cli("merge", "stack", "--from", "seeded", "--stack")
        found = driver.search_all("abc", prefix="s")
        self.assertEqual(found["filters"], [["seeded", "stack"], ["stack"], []])
        self.assertEqual(driver.add_all("stack", "abc"), "ssn")

    def test_a_frozen_server_ends_a_search_by_its_deadline(self):
        driver = self.library
        self.fill("f", "a")
        self.server.freeze()
        error = driver.fails("timeout", "search", key=key("a"), prefix="", timeout_ms=100)
        self.assertTrue(error["retryable"], error)
        driver.fails("cancelled", "search", key=key("a"), prefix="", cancel_after_ms=100)
        self.server.thaw()
        self.assertEqual([driver.search(it, prefix="") for it in "ba"], [[], ["f"]])


@in_every_language
class Tenants:
    """The CLI is the administrator."""

    SPEC = "--capacity=1000", "--fp-rate=1e-12"

    def setUp(self):
        admin, scoped = scratch(self) / "admin-token", scratch(self) / "scoped-tokens"
        admin.write_text("a" * 32)
        token = "s" * 32
        scoped.write_text(f"write own: {token}\nread shared: {token}\n")
        server = Server(self, "--admin-token-file", admin, "--scoped-token-file", scoped)
        self.cli = Client(server.address, BLOOMSMITH_TOKEN_FILE=admin)
        self.tenant = Client(server.address, BLOOMSMITH_TOKEN=token)

    def test_a_first_add_creates_a_filter_and_a_query_does_not(self):
        self.cli.cli("template", "set", "own:t:", *self.SPEC)
        driver = self.connect(self.tenant)
        self.assertEqual(driver.contains("own:t:one", "a"), "-")
        self.assertEqual(driver.contains_all("own:t:all", "ab"), "--")
        self.assertEqual(driver.ok("contains_stream", **bulk("own:t:bulk", 100)), "-" * 100)
        driver.fails("filter_not_found", "info", name="own:t:one")
        self.assertEqual(driver.ok("list", prefix=""), [])

        self.assertEqual([driver.add("own:t:one", "a"), driver.add("own:t:one", "a")], ["n", "s"])
        self.assertEqual(driver.add_all("own:t:all", "aba"), "nns")
        self.assertEqual(driver.ok("bulk_add", **bulk("own:t:bulk", 100))["new_count"], 100)
        racing = [{"do": "add", "name": "own:t:race", "key": key("a")}] * 10
        answers = [reply["ok"] for reply in driver.ok("together", calls=racing)]
        self.assertEqual(sorted(answers), ["n"] + ["s"] * 9)
        names = ["own:t:all", "own:t:bulk", "own:t:one", "own:t:race"]
        self.assertEqual(driver.ok("list", prefix=""), names)
        self.assertEqual(driver.ok("info", name="own:t:one")["capacity"], 1000)
        self.assertEqual(driver.contains("own:t:one", "a"), "y")
        driver.fails("filter_not_found", "add", name="own:other", key=key("a"))
        driver.fails("filter_not_found", "contains", name="own:other", key=key("a"))

        # A stream that has used the filter follows it.
        self.cli.cli("delete", "own:t:one")
        self.assertEqual(driver.contains("own:t:one", "a"), "-")
        self.assertEqual(driver.add("own:t:one", "a"), "n")

    def test_a_search_sees_only_the_tokens_own_filters(self):
        for name in "own:f", "shared:f", "theirs:f":
            self.cli.create(name)
            self.cli.cli("add", name, "a")
        driver = self.connect(self.tenant)
        self.assertEqual(driver.search("a", prefix=""), ["own:f", "shared:f"])
        driver.fails("forbidden", "search", key=key("a"), names=["own:f", "theirs:f"])

    def test_a_cap_refuses_growth_and_drops_no_key(self):
        self.cli.cli("create", "f", *self.SPEC, "--max-bytes=16KiB")
        driver = self.connect(self.cli)
        self.assertEqual(driver.add("f", "kept"), "n")
        error = driver.fails("over_cap", "bulk_add", **bulk("f", 10_000))
        self.assertFalse(error["retryable"])
        self.assertEqual(driver.contains("f", "kept"), "y")
        self.cli.cli("update", "f", "--max-bytes=none")
        self.assertEqual(driver.ok("bulk_add", **bulk("f", 10_000))["key_count"], 10_000)

    def test_a_protected_filter_keeps_its_keys(self):
        self.cli.create("f", "--protect")
        driver = self.connect(self.cli)
        driver.create("other")
        self.assertEqual(driver.add("f", "kept"), "n")
        errors = [
            driver.fails("protected", "clear", name="f"),
            driver.fails("protected", "delete", name="f"),
            driver.fails("protected", "rename", name="other", new_name="f", replace=True),
        ]
        self.assertFalse(any(it["retryable"] or it["uncertain"] for it in errors), errors)
        self.assertEqual(driver.contains("f", "kept"), "y")
        self.cli.cli("update", "f", "--unprotect")
        driver.ok("delete", name="f")

    def test_forbidden_and_capped_calls_fail_no_other_call(self):
        self.cli.cli("template", "set", "own:", *self.SPEC, "--max-filters=1")
        for name in "shared:f", "theirs:f":
            self.cli.create(name)
        self.cli.cli("add", "shared:f", "old")
        driver = self.connect(self.tenant, retries=0)
        self.assertEqual(driver.add("own:f", "old"), "n")

        cases = [
            case
            for fresh in map(str, range(20))
            for case in [
                ("add", "theirs:f", fresh, "forbidden"),
                ("add", "own:f", fresh, "n"),
                ("add", "own:second", fresh, "over_cap"),
                # A key that is seen would be unknown if a refusal had broken its stream.
                ("add", "own:f", "old", "s"),
                ("add", "shared:f", fresh, "forbidden"),
                ("contains", "theirs:f", fresh, "forbidden"),
                ("contains", "shared:f", "old", "y"),
                ("contains", "theirs:missing", fresh, "forbidden"),
                ("contains", "own:second", fresh, "-"),
            ]
        ]
        calls = [{"do": do, "name": name, "key": key(value)} for do, name, value, _ in cases]
        replies = driver.ok("together", calls=calls)
        outcomes = [reply.get("ok") or reply["error"] for reply in replies]
        self.assertEqual(outcomes, [outcome for *_, outcome in cases])
        self.assertFalse(any(reply.get("uncertain") for reply in replies), replies)
        self.assertEqual(driver.ok("list", prefix=""), ["own:f", "shared:f"])
        self.assertEqual(driver.contains("shared:f", "0"), "-")


@in_every_language
class Connecting:
    def test_addresses(self):
        cli = Client(Server(self).address)
        cli.create("f")
        (closed, other_closed), reservation = free_addresses(2)
        self.enterContext(reservation)
        driver = self.driver(Client(closed).variables)

        self.assertIn(closed, driver.fails("unavailable", "connect")["message"])
        error = driver.fails("unavailable", "connect", server=f"{closed},{other_closed}")
        self.assertIn(other_closed, error["message"])
        driver.fails("invalid_address", "connect", server="127.0.0.1:port")
        by_name = cli.address.replace("127.0.0.1", "localhost")
        for server in f"{closed},{cli.address}", f"{UNRESOLVABLE},{by_name}", f"http://{by_name}":
            driver.ok("connect", server=server)
            self.assertEqual(driver.add("f", server), "n")

    def test_a_replica_that_is_up_but_unready_is_avoided(self):
        addresses, reservation = free_addresses(3)
        self.enterContext(reservation)
        unready = Server(self, "--replicas", ",".join(addresses), listen=addresses[0])
        ready = Client(Server(self).address)
        ready.create("f")
        ready.cli("add", "f", "old")
        driver = self.driver(Client(f"{unready.address},{ready.address}").variables)
        for _ in range(6):
            driver.ok("connect", retries=0)
            self.assertEqual(driver.add("f", "old"), "s")

    def test_a_bad_variable_is_named_and_an_empty_one_is_unset(self):
        address = Server(self).address
        bad = {
            "BLOOMSMITH_TIMEOUT": ("soon", "invalid_request"),
            "BLOOMSMITH_CONSISTENCY": ("all", "invalid_request"),
            "BLOOMSMITH_ALLOW_PLAINTEXT": ("maybe", "invalid_request"),
            "BLOOMSMITH_TOKEN_FILE": (scratch(self) / "none", "io"),
            "BLOOMSMITH_TLS_CA": (ROOT / "README.md", "tls"),
            "BLOOMSMITH_TOKEN": ("two words", "invalid_token"),
        }
        for name, (value, kind) in bad.items():
            with self.subTest(name):
                driver = self.driver(Client(address, **{name: value}).variables)
                message = driver.fails(kind, "connect")["message"]
                self.assertIn(name, message)
                self.assertNotIn("two words", message)
        self.connect(Client(address, **dict.fromkeys(bad, ""))).create("f")

    def test_tls_and_tokens(self):
        security = Security(self)
        reader = scratch(self) / "read-token"
        reader.write_text("r" * 32)
        server = Server(self, *security.flags, "--read-token-file", reader)
        address = server.address.replace("127.0.0.1", "localhost")

        own_file = scratch(self) / "token"
        own_file.write_text("\ufeff" + "r" * 32 + "\r\n", encoding="utf-8")
        variables = security.variables | {"BLOOMSMITH_TOKEN_FILE": own_file}
        driver = self.connect(Client(address, **variables, BLOOMSMITH_TOKEN="x" * 32))
        spec = {"name": "f", "capacity": 100, "fp_rate": 1e-9}
        driver.fails("forbidden", "create", **spec)

        # The file is read again.
        own_file.write_text(security.token)
        eventually(lambda: driver.send("create", **spec) or "ok" in driver.receive(), "the token")
        self.assertEqual(driver.add("f", "a"), "n")

        driver = self.connect(
            Client(address, BLOOMSMITH_TLS_CA=security.ca, BLOOMSMITH_TOKEN="x" * 32)
        )
        error = driver.fails("unauthenticated", "add", name="f", key=key("b"))
        self.assertFalse(error["uncertain"])
        self.assertNotIn("x" * 32, error["message"])
        self.driver(Client(address, BLOOMSMITH_TLS_CA=Security(self).ca).variables).fails(
            "tls", "connect"
        )
        # With this timeout, a client that waits it out never answers.
        plain = self.driver(Client(address, BLOOMSMITH_TIMEOUT="1h30m").variables)
        self.assertIn("speaks TLS", plain.fails("tls", "connect")["message"])

    def test_a_token_goes_without_tls_only_to_loopback(self):
        token = scratch(self) / "token"
        token.write_text("t" * 32)
        address = Server(self, "--admin-token-file", token).address
        driver = self.connect(Client(address, BLOOMSMITH_TOKEN_FILE=token))
        driver.create("f")

        # It leads to this machine too, but is no loopback address.
        elsewhere = address.replace("127.0.0.1", "0.0.0.0")
        driver.fails("tls", "connect", server=elsewhere)
        allowed = Client(elsewhere, BLOOMSMITH_TOKEN_FILE=token, BLOOMSMITH_ALLOW_PLAINTEXT="1")
        self.assertEqual(self.connect(allowed).add("f", "a"), "n")
