"""The Python library's page, its examples, and what is particular to Python."""

import re
import subprocess
import textwrap
import unittest

from programs import HERE, ROOT, Client, attempt, http_status, run, start
from servers import Server, scratch

PYTHON = [HERE / "drivers/python/run", "python", "-X", "dev"]
EXAMPLES = ROOT / "client/examples/python"
GOLDEN = ROOT / "filter/tests/filter/golden"
PAGE = (ROOT / "docs/python.md").read_text()
PROGRAMS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)

PRELUDE = """
import asyncio, io, itertools, os, pickle, signal, sys, threading, time, unittest
from datetime import datetime, timedelta, timezone
from pathlib import Path
import bloomsmith
from bloomsmith import Added, aio

raises = unittest.TestCase().assertRaises
raises_matching = unittest.TestCase().assertRaisesRegex
client = bloomsmith.connect()
seen = client.create("seen", capacity=100_000, fp_rate=1e-12)
"""


class WithServer(unittest.TestCase):
    def setUp(self):
        self.server = Server(self)
        self.client = Client(self.server.address)

    def python(self, *args):
        return run(*PYTHON, *args, variables=self.client.variables, cwd=scratch(self))

    def check(self, code):
        """Runs code that asserts for itself. It must end cleanly, without even a warning."""
        command = [*PYTHON, "-c", PRELUDE + textwrap.dedent(code)]
        variables = self.client.variables | {
            "SERVER_PID": self.server.process.pid,
            "GOLDEN": GOLDEN,
        }
        done = attempt(*command, variables=variables, cwd=scratch(self))
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stderr)

    def check_async(self, code):
        head = "async def main():\n    seen = (await aio.connect()).filter('seen')\n"
        self.check(head + textwrap.indent(textwrap.dedent(code), "    ") + "\nasyncio.run(main())")

    def launch(self, *args):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = start([*PYTHON, *args], self.client.variables, text=True, **pipes)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process


class Following(WithServer):
    UNTIL = """
            def until(condition):
                deadline = time.monotonic() + 60
                while not condition():
                    assert time.monotonic() < deadline
                    time.sleep(0.01)
    """

    def test_a_copy_answers_by_itself_until_it_is_stale(self):
        self.check("""
            seen.add_all(["a", b"\\xff", ("b", 1)])
            lasting, brief = seen.copy(timedelta(hours=1)), seen.copy(max_staleness=0.05)
            assert lasting.size_bytes == seen.info().size_bytes and lasting.problem is None
            os.kill(int(os.environ["SERVER_PID"]), signal.SIGSTOP)
            time.sleep(0.2)
            assert "a" in lasting and "c" not in lasting and lasting.contains(("b", 1))
            assert lasting.contains_all(iter([b"\\xff", "c"])) == [True, False]
            assert brief.age > 0.05
            raises(bloomsmith.TimedOutError, brief.contains, "a", timeout=0.1)
            os.kill(int(os.environ["SERVER_PID"]), signal.SIGCONT)

            raises_matching(bloomsmith.Error, "integer|int64", lasting.contains, 1)
            raises_matching(bloomsmith.Error, "both integers", lasting.contains_all, ["a", 1])
            raises(TypeError, lasting.contains, 1.5)
            raises_matching(TypeError, "max_staleness must", seen.copy, "1s")
            raises_matching(bloomsmith.Error, "max_bytes", seen.copy, 1, max_bytes=10)
            raises_matching(bloomsmith.Error, "max_staleness", seen.copy, 0)
            raises(bloomsmith.FilterNotFoundError, client.filter("none").copy, 1)
            with lasting:
                pass
            raises_matching(bloomsmith.Error, "closed", lasting.contains, "a")
            orphan = seen.copy(3600, max_bytes=1e9)
            client.close()
            raises_matching(bloomsmith.Error, "client is closed", orphan.contains, "a")
        """)

    def test_a_child_keeps_a_copy_of_its_own(self):
        code = """
            import warnings

            warnings.simplefilter("ignore", DeprecationWarning)
            copy = seen.copy(3600)
            if (child := os.fork()) == 0:
                seen.add("child")
                assert "child" in copy
                until(lambda: copy.age is not None)
                seen.add("later")
                until(lambda: "later" in copy)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            until(lambda: "later" in copy)
        """
        self.check(self.UNTIL + code)

    def test_a_follower_yields_its_lag(self):
        self.check("""
            seen.add("a")
            target = client.create("all", capacity=10)
            status = next(it for it in target.follow("seen", stack=True) if it.lag is not None)
            assert status.problem is None and "a" in target
            raises(bloomsmith.FilterNotFoundError, list, target.follow("none"))
        """)

    def test_both_work_under_asyncio(self):
        self.check_async("""
            await seen.add("a")
            async with await seen.copy(1) as copy:
                assert await copy.contains("a") and await copy.contains_all(["b"]) == [False]
            target = await (await aio.connect()).create("all", capacity=10)
            async for status in target.follow("seen", stack=True):
                if status.lag is not None:
                    break
            assert await target.contains("a")
        """)


class Page(WithServer):
    def test_first_calls(self):
        for readme in "README.md", "client/python/README.md":
            self.assertIn(PROGRAMS[0], (ROOT / readme).read_text())
        for program in PROGRAMS[:2]:
            self.assertEqual(self.python("-c", program), re.findall(r"  # (.*)", program))

    def test_the_recipes_are_the_programs_that_tests_run(self):
        names = ["request_path.py", "dedup_queue.py", "spark_ingest.py"]
        self.assertEqual(PROGRAMS[2:], [(EXAMPLES / name).read_text() for name in names])

    def test_example(self):
        expected = [
            "alice: new",
            "alice again: seen",
            "has bob: False",
            "bulk: 100000 of 100000 were new",
            "has user-7, user-x: [True, False]",
            "after the delete: filter_not_found",
        ]
        self.assertEqual(self.python(EXAMPLES / "main.py"), expected)

    def test_request_path(self):
        port = int(self.launch(EXAMPLES / "request_path.py", 0).stdout.readline().split()[-1])

        def status(token):
            return http_status(f"127.0.0.1:{port}", f"/{token}")

        self.client.create("revoked")
        self.client.cli("add", "revoked", "stolen")
        tokens = "good", "stolen", "stolen?x=1", "%73tolen"
        self.assertEqual([status(token) for token in tokens], [200, 403, 403, 403])
        self.server.kill()
        self.assertEqual(status("good"), 503)

    def test_a_consumer_that_crashes_loses_no_event(self):
        queue = scratch(self)
        (queue / "1").write_text("a\nb\na\n")
        (queue / "2").write_text("b\nc\nd\n")
        recipe = EXAMPLES / "dedup_queue.py"
        crashing = recipe.read_text().replace("    print(", "    assert event != 'd'\n    print(")
        crashed = attempt(*PYTHON, "-c", crashing, queue, variables=self.client.variables)
        self.assertEqual((crashed.returncode, crashed.stdout), (1, "a\nb\nc\n"))
        (queue / "3").write_text("a\nd\ne\n")
        self.assertEqual(self.python(recipe, queue), ["c", "d", "e"])
        self.assertEqual(list(queue.iterdir()), [])


class Values(WithServer):
    def test_mistakes_are_errors(self):
        self.check("""
            for wrong in True, 1.0, None, ["a"], ("a", True), ("a", ("b", "c")):
                raises(TypeError, seen.add, wrong)
            for wrong in 2**64, -(2**63) - 1:
                raises(OverflowError, seen.add, wrong)
            for wrong in "\\ud800", ():
                raises(ValueError, seen.add, wrong)
            for wrong in "abc", b"abc", ["a", None], 7:
                raises(TypeError, seen.add_all, wrong)
                raises(TypeError, seen.bulk_add, wrong)
            raises(TypeError, list, seen.add_stream("abc"))
            assert seen.info().estimated_count == 0

            raises(TypeError, bool, seen.add("a"))
            raises(ValueError, seen.add, "a", timeout=float("nan"))
            raises(TypeError, client.create, "typo", capacty=10)
            raises(TypeError, bloomsmith.connect, tokn="secret")
            raises(TypeError, client.remove_replicas, "a:1")
            raises(ValueError, client.with_consistency, "some")
            raises(TypeError, lambda: "a" in asyncio.run(aio.connect()).filter("seen"))
        """)

    def test_other_spellings_of_a_key(self):
        self.check("""
            class Seven:
                def __index__(self):
                    return 7

            seen.add_all(["é", ("a", 7)])
            same = ["é".encode(), bytearray("é".encode()), memoryview("é".encode())]
            assert seen.contains_all([*same, (bytearray(b"a"), Seven())]) == [True] * 4
        """)

    def test_an_iterator_may_reuse_its_buffer(self):
        self.check("""
            def reusing(keys):
                buffer = bytearray()
                for key in keys:
                    buffer[:] = key.encode()
                    yield buffer

            keys = [str(number) for number in range(5000)]
            assert seen.bulk_add(reusing(keys)).new_count == 5000
            assert all(seen.contains_all(keys))
            assert seen.contains_all(reusing(["1", "other"])) == [True, False]
            assert seen.add_all((part, 1) for part in reusing("ab")) == [Added.NEW] * 2
            assert [answer for _, answer in seen.add_stream(reusing("ab"))] == [Added.NEW] * 2
        """)

    def test_errors(self):
        self.check("""
            with raises(bloomsmith.FilterNotFoundError) as caught:
                client.filter("none").contains_all([])
            copy = pickle.loads(pickle.dumps(caught.exception))
            assert (type(copy), copy.kind) == (bloomsmith.FilterNotFoundError, "filter_not_found")

            raises(bloomsmith.TimedOutError, seen.add, "late", timeout=0)
            raises(bloomsmith.TimedOutError, seen.bulk_add, itertools.repeat("a"), timeout=0.1)
            assert not seen.contains("late", timeout=float("inf"))
            client.close()
            with raises(bloomsmith.Error) as caught:
                seen.add("a")
            assert caught.exception.kind == "closed"
        """)

    def test_a_bulk_add_that_is_refused_midway_is_uncertain(self):
        self.check("""
            def is_uncertain(call, keys):
                with raises(bloomsmith.Error) as caught:
                    call(keys)
                assert caught.exception.kind == "invalid_batch", caught.exception.kind
                return caught.exception.is_uncertain

            keys = [*map(str, range(10_000)), "x" * (2**20 + 1)]
            for call in seen.add_all, seen.bulk_add:
                assert is_uncertain(call, keys)
                assert not is_uncertain(call, keys[::-1])
            assert "0" in seen
            assert not is_uncertain(seen.contains_all, keys)
            assert not is_uncertain(list, seen.add_stream(keys))

            def failing_source():
                yield from map(str, range(5000))
                seen.contains(keys[-1])

            assert is_uncertain(seen.add_all, failing_source())
        """)

    def test_the_kinds_are_the_sdks(self):
        kinds = re.findall(r'=> "(\w+)",', (ROOT / "client/rust/src/error.rs").read_text())
        code = "import bloomsmith; print(*bloomsmith.ErrorKind.__args__, sep='\\n')"
        self.assertEqual(self.python("-c", code), [*kinds, "closed"])

    def test_descriptions_and_cluster_calls(self):
        self.check("""
            from datetime import timedelta

            spec = dict(capacity=100, window=timedelta(hours=1), seed=2**64 - 1)
            created = client.filter("other").create(**spec)
            assert created.is_new and not client.filter("other").create(**spec).is_new
            assert spec.items() <= vars(created.info.spec).items()
            assert client.list("o")[0].uid == created.info.uid

            small = client.create("small", capacity=10, when_full="degrade")
            assert small.over_capacity is None
            assert small.bulk_add(map(str, range(1000))).over_capacity == small.over_capacity > 0.01

            assert client.with_consistency("local").filter("seen").consistency == "local"
            status = client.status()
            assert (status.filter_count, status.replicas[0].state) == (3, "ready")
            client.note_backup()
            raises(bloomsmith.Error, client.recover, accept_loss=False)
            with raises(bloomsmith.Error) as caught:
                client.remove_replicas(["127.0.0.1:1"])
            assert caught.exception.kind == "cluster_state", caught.exception.kind
        """)

    def test_files(self):
        self.check("""
            large = client.create("large", capacity=3_000_000)
            large.add("a")
            digest = large.info(with_digest=True).digest
            buffer = io.BytesIO()
            assert large.export("file") == large.export(buffer) == os.path.getsize("file")
            client.import_file("from-path", Path("file"))
            client.import_file("from-object", io.BytesIO(buffer.getvalue()))
            for name in "from-path", "from-object":
                assert client.filter(name).info(with_digest=True).digest == digest

            class Failing(io.BytesIO):
                def read(self, size):
                    return super().read(size) or 1 / 0

            raises(ZeroDivisionError, client.import_file, "bad", Failing(buffer.getvalue()))
            raises(bloomsmith.Error, client.import_file, "bad", io.BytesIO(b"junk"))
            raises(FileNotFoundError, client.import_file, "bad", "missing")
            assert client.list("bad") == []
            raises(bloomsmith.Error, large.export, "file", expected_uid=seen.info().uid)
            assert Path("file").read_bytes() == buffer.getvalue()

            async def main():
                async with await aio.connect() as client:
                    await client.filter("large").export("file")
                    await client.import_file("from-asyncio", "file")
                    assert await client.filter("from-asyncio").contains("a")

            asyncio.run(main())
            assert os.listdir() == ["file"]
        """)


class Searches(WithServer):
    def test_names_and_keys_may_be_any_iterables(self):
        self.check("""
            seen.add("a")
            assert client.search("a", names={"seen"}) == ["seen"]
            found = client.search_all(iter("ab"), names=iter(["seen", "none"]), allow_missing=True)
            rate = found.estimated_fp_rate
            assert found == bloomsmith.Found([True, False], [["seen"], []], ["none"], 1, rate)
            keys = ["b"] * 5000 + ["a"]
            assert client.search_all(keys, prefix="").filters == [[]] * 5000 + [["seen"]]
        """)

    def test_mistakes_are_errors(self):
        self.check("""
            for wrong in "seen", b"seen", [1], [seen], 7:
                raises(TypeError, client.search, "a", names=wrong)
                raises(TypeError, client.search_all, ["a"], names=wrong)
            for wrong in "abc", b"abc", ["a", None], 7:
                raises(TypeError, client.search_all, wrong, prefix="")
            raises(TypeError, client.search, ["a", "b"], prefix="")
            raises(TypeError, client.search, "a", prefix="", any_only=True)
            for wrong in {}, {"names": ["seen"], "prefix": ""}:
                for call in client.search, client.search_all:
                    raises_matching(bloomsmith.Error, "names or a prefix", call, (1, 2), **wrong)
            raises(ZeroDivisionError, client.search_all, (str(1 // n) for n in (1, 0)), prefix="")

            endless = itertools.repeat("a")
            raises(bloomsmith.TimedOutError, client.search_all, endless, prefix="", timeout=0.1)
            client.close()
            raises_matching(bloomsmith.Error, "closed", client.search, "a", prefix="")
        """)

    def test_an_asynchronous_source(self):
        self.check_async("""
            own = await aio.connect()
            await seen.add("4500")

            async def keys(count, then):
                for number in range(count):
                    yield str(number)
                await then()

            async def fail():
                # Late enough that the last batch is already on its way.
                await asyncio.sleep(0)
                raise ValueError

            found = await own.search_all(keys(5000, lambda: asyncio.sleep(0)), names=["seen"])
            assert found.maybe == [number == 4500 for number in range(5000)]
            with raises(ValueError):
                await own.search_all(keys(1, fail), prefix="")
            with raises(bloomsmith.TimedOutError):
                await own.search_all(keys(1, asyncio.Event().wait), prefix="", timeout=0.3)
            with raises(TypeError):
                await own.search_all("abc", prefix="")
            with raises(TypeError):
                await own.search("a", names="seen")
        """)


class Bases(WithServer):
    def test_a_merge_stacks(self):
        self.check("""
            hour = timedelta(hours=1)
            other = client.create("other", capacity=1000, fp_rate=1e-12, seed=7, window=hour)
            other.add("a")
            raises_matching(bloomsmith.Error, "stack", seen.merge, "other")
            assert seen.merge("other", stack=True, dry_run=True).base_count == 1
            assert seen.info().bases == ()
            assert seen.merge("other", stack=True).base_count == 1
            assert "a" in seen
            (base,) = seen.info().bases
            assert (base.scheme, base.source_uid, base.window) == ("native", other.info().uid, hour)
            assert base.estimated_count == 1 and base.size_bytes > 0
            assert 0 <= base.estimated_fp_rate < 1e-12

            other.export("file")
            target = client.create("target", capacity=1000)
            raises(bloomsmith.Error, client.import_file, "target", "file", merge=True)
            assert len(client.import_file("target", "file", merge=True, stack=True).bases) == 1
            assert "a" in target
        """)

    def test_other_programs_files(self):
        self.check("""
            golden = Path(os.environ["GOLDEN"])
            options = dict(format="redisbloom", expect=["0", b"7"], capacity=1e4, fp_rate=0.001)
            info = client.import_file("redis", golden / "redis/non-scaling.dump", **options)
            assert (info.spec.capacity, info.spec.fp_rate) == (10_000, 0.001)
            assert [(it.scheme, it.source_uid) for it in info.bases] == [("redisbloom", None)]
            assert client.filter("redis").add("7") is Added.SEEN

            spark = "spark", golden / "spark/v1-integers.bin"
            with raises(bloomsmith.Error) as caught:
                client.import_file(*spark, format="spark", expect=["0", "7", "14"])
            assert (caught.exception.kind, client.list("spark")) == ("invalid_file", [])
            raises(TypeError, client.import_file, *spark, format="spark", expect="abc")
            info = client.import_file(*spark, format="spark", key_type="int64", expect=range(1))
            assert (info.bases[0].scheme, 0 in client.filter("spark")) == ("spark-v1", True)

            guava = client.create("guava", capacity=100, scheme="guava", funnel="utf8")
            guava.add("a")
            guava.export("file", format="guava")
            info = client.import_file("grows", "file", format="guava", funnel="utf8", stack=True)
            assert (info.spec.scheme, info.bases[0].scheme) == ("native", "guava")
            for wrong in "redisbloom", "spark":
                raises_matching(bloomsmith.Error, "native, guava$", seen.export, "f", format=wrong)
        """)


class Policies(WithServer):
    def test_a_policy_is_given_changed_and_removed(self):
        self.check("""
            hour = timedelta(hours=1)
            start = datetime.now(timezone.utc)
            rules = dict(ttl=hour, idle_ttl=7200, max_bytes=1 << 20, protect=True)
            policy = bloomsmith.Policy(hour, 2 * hour, 1 << 20, True)
            ruled = client.create("ruled", capacity=100, **rules)
            info = ruled.info()
            assert info.policy == policy
            for at in info.created_at, info.written_at, info.expires_at - hour:
                assert abs(at - start) < hour / 6, info
            assert ruled.create(capacity=100).info.policy == policy
            with raises(bloomsmith.Error) as caught:
                ruled.clear()
            assert caught.exception.kind == "protected"

            info = ruled.update(ttl=None, protect=False, when_full="degrade")
            assert info.policy == bloomsmith.Policy(None, 2 * hour, 1 << 20, False)
            assert info.spec.when_full == "degrade"
            info = ruled.update(idle_ttl=None, max_bytes=None)
            assert (info.policy, info.expires_at) == (seen.info().policy, None)
            assert ruled.update(**rules).policy == policy

            seen.export("file")
            assert client.import_file("imported", "file", **rules).policy == policy
            raises(TypeError, client.import_file, "typo", "file", tll=60)
            raises(TypeError, ruled.update, capacity=5)
            raises_matching(bloomsmith.Error, "more than zero", ruled.update, ttl=0)
            raises_matching(bloomsmith.Error, "max_bytes", ruled.create, capacity=1, max_bytes=-1)
        """)

    def test_a_window_reserves_memory(self):
        self.check("""
            reserved = client.create("day", capacity=1000, window=86_400).info().reserved_bytes
            status = client.status()
            assert status.memory_reserved_bytes == reserved > 0
            assert status.replicas[0].memory_reserved_bytes == reserved
        """)

    def test_templates(self):
        self.check("""
            bounds = dict(max_filters=5, max_total_bytes=1 << 20)
            made = client.set_template("t:", capacity=100, seed=2**64 - 1, idle_ttl=3600, **bounds)
            assert (made.prefix, made.max_filters, made.max_total_bytes) == ("t:", 5, 1 << 20)
            assert (made.spec.seed, made.policy.idle_ttl) == (2**64 - 1, timedelta(hours=1))
            assert client.filter("t:a").add("key") is Added.NEW
            info = client.filter("t:a").info()
            assert (info.spec, info.policy) == (made.spec, made.policy)
            (listed,) = client.list_templates()
            assert (listed.filter_count, listed.total_bytes) == (1, info.size_bytes)
            assert client.list_templates("other") == []
            client.delete_template("t:")
            raises(bloomsmith.FilterNotFoundError, client.delete_template, "t:")
            assert "key" in client.filter("t:a")
        """)

    def test_under_asyncio(self):
        self.check_async("""
            own = await aio.connect()
            assert (await seen.update(ttl=3600)).policy.ttl == timedelta(hours=1)
            made = await own.set_template("t:", capacity=100, protect=True)
            assert await own.list_templates() == [made]
            await own.delete_template("t:")
            assert await own.list_templates() == []
        """)


class Streams(WithServer):
    def test_the_keys_before_a_failure_are_answered(self):
        self.check("""
            stream = seen.add_stream(str(1 // number) for number in (1, 2, 0, -1))
            assert [next(stream), next(stream)] == [("1", Added.NEW), ("0", Added.NEW)]
            raises(ZeroDivisionError, next, stream)

            stream = seen.add_stream(["a", None, "b"])
            assert next(stream) == ("a", Added.NEW)
            raises(TypeError, next, stream)
            assert "b" not in seen
        """)

    def test_an_asynchronous_key_does_not_wait_for_the_next(self):
        self.check_async("""
            queue = asyncio.Queue()

            async def keys():
                while True:
                    yield await queue.get()

            stream = seen.add_stream(keys())
            for key, answer in ("a", Added.NEW), ("b", Added.NEW), ("a", Added.SEEN):
                queue.put_nowait(key)
                assert await anext(stream) == (key, answer)
            queue.put_nowait(None)
            with raises(TypeError):
                await anext(stream)
        """)

    def test_an_asynchronous_source_that_fails_never_passes_for_complete(self):
        self.check_async("""
            class Abort(BaseException):
                pass

            async def failing(failure):
                yield "a"
                raise failure

            for failure in ValueError, asyncio.CancelledError, Abort:
                with raises(failure):
                    await seen.bulk_add(failing(failure))
        """)

    def test_a_timeout_covers_an_idle_source(self):
        self.check_async("""
            async def idle():
                yield "a"
                await asyncio.Event().wait()

            with raises(bloomsmith.TimedOutError) as caught:
                await seen.bulk_add(idle(), timeout=0.3)
            assert caught.exception.is_uncertain
        """)

    def test_cancelling_a_bulk_call_stops_its_source(self):
        self.check_async("""
            has_stopped = asyncio.Event()

            async def endless():
                try:
                    while True:
                        yield "a"
                finally:
                    has_stopped.set()

            for keys in endless(), itertools.repeat("a"):
                with raises(asyncio.TimeoutError):
                    await asyncio.wait_for(seen.bulk_add(keys), 0.1)
            await asyncio.wait_for(has_stopped.wait(), 60)
            assert await seen.add("b") is Added.NEW
        """)


class Processes(WithServer):
    def test_parent_and_children_work_after_forks(self):
        self.check("""
            import warnings

            warnings.simplefilter("ignore", DeprecationWarning)
            awaited = asyncio.run(aio.connect()).filter("seen")
            begun = seen.contains_stream(map(str, range(500_000)))
            next(begun)
            is_done, answers = False, []

            def keep_adding():
                while not is_done:
                    answers.append(seen.add(f"parent-{len(answers)}"))

            thread = threading.Thread(target=keep_adding)
            thread.start()
            for number in range(8):
                if (child := os.fork()) == 0:
                    assert seen.add(f"child-{number}") is Added.NEW
                    assert asyncio.run(awaited.contains(f"child-{number}"))
                    raises_matching(bloomsmith.Error, "fork", list, begun)
                    client.close()
                    sys.exit()
                assert os.waitpid(child, 0)[1] == 0
                assert asyncio.run(awaited.contains(f"child-{number}"))
            is_done = True
            thread.join()
            assert set(answers) == {Added.NEW}
            assert len(list(begun)) == 499_999
        """)

    def test_a_fork_while_the_token_file_is_read(self):
        self.check("""
            import warnings

            warnings.simplefilter("ignore", DeprecationWarning)
            Path("token").write_text("secret")
            with_token = bloomsmith.connect(token_file="token").filter("seen")
            os.mkfifo("pipe")
            os.replace("pipe", "token")

            def ask_forever():
                while True:
                    with_token.info()
                    time.sleep(0.05)

            threading.Thread(target=ask_forever, daemon=True).start()
            # This opens once the client does, and keeps it reading.
            with open("token", "w"):
                os.remove("token")
                if (child := os.fork()) == 0:
                    signal.alarm(30)
                    os._exit(with_token.add("a") is not Added.NEW)
                assert os.waitpid(child, 0)[1] == 0
        """)

    def test_ctrl_c_ends_a_call_and_the_client_goes_on(self):
        self.check("""
            signal.signal(signal.SIGINT, signal.default_int_handler)

            def interrupt(call, argument):
                # The timer's thread runs only if the call releases the interpreter.
                with raises(KeyboardInterrupt):
                    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                    call(argument)

            patient = bloomsmith.connect(timeout=3600).filter("seen")
            interrupt(patient.bulk_add, itertools.repeat("a"))
            os.kill(int(os.environ["SERVER_PID"]), signal.SIGSTOP)
            threads = Path("/proc", os.environ["SERVER_PID"], "task")
            while not all("(stopped)" in it.read_text() for it in threads.glob("*/status")):
                time.sleep(0.01)
            interrupt(patient.add, "a")
            interrupt(patient.contains_all, itertools.repeat("a"))
            interrupt(patient.export, "file")
            os.kill(int(os.environ["SERVER_PID"]), signal.SIGCONT)
            assert patient.add("b") is Added.NEW
        """)

    def test_an_exit_among_busy_daemon_threads_is_clean(self):
        self.check("""
            def call_forever():
                while True:
                    seen.contains("a")

            def fail_forever():
                while True:
                    raises(bloomsmith.Error, client.filter("none").add, "a")

            endless = (str(number % 10) for number in itertools.count())
            for work in [call_forever] * 8 + [fail_forever, lambda: seen.bulk_add(endless)]:
                threading.Thread(target=work, daemon=True).start()
            time.sleep(0.3)
        """)

    def test_closed_and_forgotten_clients_leave_no_socket_or_thread(self):
        self.check("""
            def resources():
                sockets = sum(path.is_socket() for path in Path("/proc/self/fd").iterdir())
                return sockets, len(os.listdir("/proc/self/task"))

            async def use():
                await (await aio.connect()).filter("seen").add("a")

            before = resources()
            with bloomsmith.connect() as closed:
                kept = closed.filter("seen")
                kept.add("a")
            bloomsmith.connect().filter("seen").bulk_add(["a"])
            asyncio.run(use())
            deadline = time.monotonic() + 60
            while any(now > then for now, then in zip(resources(), before)):
                assert time.monotonic() < deadline, (before, resources())
                time.sleep(0.01)
        """)

    def test_a_restart_while_idle_leaves_no_add_in_doubt(self):
        code = "print(seen.add('a'), flush=True); input(); print(seen.add('a'))"
        process = self.launch("-c", PRELUDE + code)
        self.assertEqual(process.stdout.readline(), "Added.NEW\n")
        self.server.kill()
        self.server.start()
        self.assertEqual(process.communicate("\n"), ("Added.SEEN\n", ""))
