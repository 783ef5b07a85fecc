"""Installs the Python library outside the checkout as its page says, and runs the Spark recipe."""

import os
import re
import sys
import tempfile
import unittest
from pathlib import Path

from programs import ROOT, Client, copy_checkout, run
from servers import Server, scratch

PAGE = (ROOT / "docs/python.md").read_text()
FROM_CLONE, FROM_WHEEL, RUN_SPARK = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
FIRST_CALLS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[:2]
PYSPARK = "pyspark==4.3.0"


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.clone = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        copy_checkout(cls.clone)

    def setUp(self):
        self.client = Client(Server(self).address)
        # Spark's scripts cannot be in a path with a space.
        self.venv = Path(self.enterContext(tempfile.TemporaryDirectory()))
        run(sys.executable, "-m", "venv", self.venv)
        self.variables = self.client.variables | {
            "PATH": f"{self.venv / 'bin'}:{os.environ['PATH']}",
            "CARGO_TARGET_DIR": Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve(),
            "MATURIN_PEP517_ARGS": "--profile dev",
        }

    def shell(self, script):
        return run("bash", "-ec", script, variables=self.variables, cwd=self.clone)

    def check_first_calls(self):
        for program in FIRST_CALLS:
            printed = run("python", "-c", program, variables=self.variables, cwd=scratch(self))
            self.assertEqual(printed, ["Added.NEW True"])

    def test_from_a_wheel(self):
        self.shell(FROM_WHEEL)
        self.check_first_calls()
        [wheel] = (self.clone / "dist").iterdir()
        self.assertIn("-cp310-abi3-", wheel.name)
        installed = {path.name for path in self.venv.glob("lib/*/site-packages/bloomsmith*/**/*")}
        self.assertLessEqual(
            {"py.typed", "_native.pyi", "LICENSE-MIT", "LICENSE-APACHE"}, installed
        )

    def test_from_a_clone_and_in_spark(self):
        self.shell(FROM_CLONE)
        self.check_first_calls()

        # Large enough for Spark to split.
        keys = "".join(f"user-{number:032}\n" for number in range(200_000))
        (self.clone / "users.txt").write_text(keys)
        self.shell(f"pip install {PYSPARK}")
        self.assertIn("added 200000 keys", self.shell(RUN_SPARK))
        absent = self.client.cli(
            "contains", "users", "--only=no", "--file", self.clone / "users.txt"
        )
        self.assertEqual(absent, [])
