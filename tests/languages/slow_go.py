"""Installs the Go library outside the checkout as its page says, and runs the first program."""

import re
import tempfile
import unittest
from pathlib import Path

from programs import ROOT, Client, copy_checkout, run
from servers import Server, scratch

PAGE = (ROOT / "docs/go.md").read_text()
FROM_CLONE, FROM_ZIP = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
FIRST_CALLS = re.findall(r"```go\n(.*?)```", PAGE, re.DOTALL)[0]


class Installed(unittest.TestCase):
    def setUp(self):
        # GOPROXY cannot have a path with a space.
        self.clone = Path(self.enterContext(tempfile.TemporaryDirectory()))
        copy_checkout(self.clone)
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in ["init"], ["add", "."], ["commit", "--message=Copy"]:
            run(*git, *words, cwd=self.clone)

        self.module = scratch(self)
        (self.module / "main.go").write_text(FIRST_CALLS)
        self.variables = Client(Server(self).address).variables | {"CLONE": self.clone}
        self.shell("go mod init app")

    def shell(self, script):
        return run("bash", "-ec", script, variables=self.variables, cwd=self.module)

    def check_first_calls(self):
        self.assertEqual(self.shell("go run ."), ["new", "seen", "[true false]"])
        self.assertNotIn("protoc-gen", (self.module / "go.sum").read_text())

    def test_from_a_clone(self):
        self.shell(FROM_CLONE)
        self.check_first_calls()

    def test_from_a_zip(self):
        # A cache of its own, since Go would prefer an earlier zip of this version. The usual cache
        # is the first place to ask for the dependencies.
        cache, proxy, flags = self.shell("go env GOMODCACHE GOPROXY GOFLAGS")
        modules = self.clone / "modules"
        self.variables |= {
            "GOMODCACHE": modules,
            "GOPROXY": f"file://{cache}/cache/download,{proxy}",
            "GOFLAGS": f"{flags} -modcacherw -trimpath",
        }
        self.shell(FROM_ZIP)
        self.check_first_calls()
        self.assertNotIn("replace", (self.module / "go.mod").read_text())
        installed = {path.name for path in (modules / "example.com/bloomsmith@v0.1.0").iterdir()}
        self.assertLessEqual({"LICENSE-MIT", "LICENSE-APACHE"}, installed)
