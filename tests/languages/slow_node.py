"""Installs the Node library outside the checkout, as its page says."""

import os
import re
import shutil
import unittest
from pathlib import Path

from programs import ROOT, Client, copy_checkout, run
from servers import Server, scratch

PAGE = (ROOT / "docs/node.md").read_text()
FROM_CLONE, FROM_TARBALL = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)


class Installed(unittest.TestCase):
    def test_from_a_clone_and_from_a_tarball(self):
        clone = scratch(self)
        copy_checkout(clone)
        variables = Client(Server(self).address).variables | {
            "CLONE": clone,
            "CARGO_TARGET_DIR": Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve(),
            "BLOOMSMITH_CARGO_PROFILE": "dev",
        }

        def install(script):
            project = scratch(self)
            (project / "package.json").write_text("{}")
            shutil.copy(ROOT / "client/examples/node/main.mjs", project)
            run("bash", "-ec", script, variables=variables, cwd=project)
            return project

        def first_answer(project):
            return run("node", "main.mjs", variables=variables, cwd=project)[0]

        self.assertEqual(first_answer(install(FROM_CLONE)), "new")
        project = install(FROM_TARBALL)
        shutil.rmtree(clone / "client")
        self.assertEqual(first_answer(project), "new")
        installed = {path.name for path in (project / "node_modules/bloomsmith").rglob("*")}
        self.assertLessEqual({"index.d.ts", "LICENSE-MIT", "LICENSE-APACHE"}, installed)
