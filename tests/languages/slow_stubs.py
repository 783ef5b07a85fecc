"""Generates the stubs of every language, which installs their generators."""

import unittest

from programs import ROOT, run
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
        self.assertTrue((out / "typescript/google/rpc/error_details.ts").exists())
        # The generators bring .proto files of their own, which buf must not find in the contract.
        self.assertEqual(list((ROOT / "proto/stubs").rglob("*.proto")), [])
