"""Installs the Java library outside the checkout as its page says, and runs the first program."""

import re
import shutil
import tempfile
import unittest
import zipfile
from pathlib import Path

from programs import Client, copy_checkout, run
from servers import Server
from test_java import PAGE, TOUR_OUTPUT

FROM_CLONE, BUILD_JAR, FROM_JAR, RUN_TOUR = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
USUAL_REPOSITORY = Path.home() / ".m2/repository"


class Installed(unittest.TestCase):
    def setUp(self):
        # MAVEN_OPTS cannot have a path with a space.
        top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.clone, self.program, repository = top / "clone", top / "program", top / "repository"
        copy_checkout(self.clone)
        shutil.move(self.clone / "client/examples/java", self.program)

        # It shares the usual repository's downloads, but never the library itself.
        repository.mkdir()
        for group in USUAL_REPOSITORY.glob("*"):
            if group.name != "bloomsmith":
                (repository / group.name).symlink_to(group)
        self.variables = Client(Server(self).address).variables | {
            "CLONE": self.clone,
            "MAVEN_OPTS": f"-Dmaven.repo.local={repository} -XX:TieredStopAtLevel=1",
        }

    def shell(self, script):
        return run("bash", "-ec", script, variables=self.variables, cwd=self.program)

    def check_the_tour(self):
        # Some builds of Maven reset the terminal's colours even when they are quiet.
        printed = [line.replace("\x1b[0m", "") for line in self.shell(RUN_TOUR)]
        self.assertEqual(printed, TOUR_OUTPUT)

    def test_from_a_clone(self):
        self.shell(FROM_CLONE)
        self.check_the_tour()

    def test_from_a_jar(self):
        self.shell(BUILD_JAR)
        shutil.rmtree(self.clone)
        with zipfile.ZipFile(self.program / "bloomsmith-client-0.1.0.jar") as jar:
            licences = {"META-INF/LICENSE-MIT", "META-INF/LICENSE-APACHE"}
            self.assertLessEqual(licences, set(jar.namelist()))
        self.shell(FROM_JAR)
        self.check_the_tour()
