"""The ways to generate stubs."""

import sys
import unittest

from programs import ROOT, attempt, run
from servers import scratch

GENERATE = ROOT / "proto/generate-stubs"
SERVICE_FILES = {
    "python": "bloomsmith/v1/filter_service_pb2_grpc.py",
    "go": "bloomsmith/v1/filter_service_grpc.pb.go",
    "java": "bloomsmith/v1/FilterServiceGrpc.java",
    "typescript": "bloomsmith/v1/filter_service.ts",
}


class Stubs(unittest.TestCase):
    def setUp(self):
        self.directory = scratch(self)

    def test_one_command_generates_all_and_keeps_other_files(self):
        out = self.directory / "my stubs"
        for language in SERVICE_FILES:
            (out / language).mkdir(parents=True)
            (out / language / "mine").touch()
        run(GENERATE, out.name, cwd=self.directory)
        for language, path in SERVICE_FILES.items():
            with self.subTest(language):
                self.assertIn("ContainsStream", (out / language / path).read_text())
                self.assertTrue((out / language / "mine").exists())
                self.assertEqual(list((out / language).rglob("replica")), [])

    def test_only_the_named_language_is_generated(self):
        run(GENERATE, self.directory, "go")
        self.assertEqual([path.name for path in self.directory.iterdir()], ["go"])

    def test_an_unknown_language_generates_nothing(self):
        done = attempt(GENERATE, self.directory, "go", "cobol")
        self.assertEqual(done.returncode, 2)
        self.assertIn("unknown language 'cobol'", done.stderr)
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_plain_protoc(self):
        files = [path.relative_to(ROOT) for path in ROOT.glob("proto/bloomsmith/v1/*.proto")]
        outputs = [f"--{kind}_out={self.directory}" for kind in ("python", "java", "cpp")]
        run("protoc", "-I", "proto", "--fatal_warnings", *outputs, *files, cwd=ROOT)
        code = "from bloomsmith.v1.filter_service_pb2 import *; print(AddRequest(name='a'), end='')"
        self.assertEqual(run(sys.executable, "-c", code, cwd=self.directory), ['name: "a"'])
