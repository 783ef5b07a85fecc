"""Makes the calls that test_stubs.py asks for, one a line, with the code of docs/languages.md."""

import json
import sys
import time
from pathlib import Path

import grpc
from connect import connect
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from bloomsmith.v1 import filter_service_pb2 as pb
from bloomsmith.v1.batch_pb2 import Batch
from bloomsmith.v1.filter_service_pb2_grpc import FilterServiceStub


def reason(error: grpc.RpcError) -> str:
    status = rpc_status.from_call(error)
    info = ErrorInfo()
    for detail in status.details if status else []:
        if detail.Unpack(info) and info.domain == "bloomsmith":
            return info.reason
    return ""


def add_and_query(stub, token, name, keys, consistency):
    metadata = [("authorization", f"Bearer {token}")]
    request = pb.AddRequest(name=name, batch=Batch(keys=keys), consistency=consistency)
    added = stub.Add(request, timeout=30, metadata=metadata)
    query = pb.ContainsRequest(name=name, batch=request.batch, consistency=consistency)
    found = stub.Contains(query, timeout=30, metadata=metadata)
    return {"new": added.new_count, "uncertain": added.uncertain, "found": sum(found.maybe)}


def main():
    replicas, ca_file, token, level = sys.argv[1:]
    ca = Path(ca_file).read_bytes() if ca_file else None
    local = level == "local"
    consistency = pb.CONSISTENCY_LOCAL if local else pb.CONSISTENCY_MAJORITY
    stub = FilterServiceStub(connect(replicas.split(","), ca, local))
    for line in sys.stdin:
        name, prefix, count = line.split()
        keys = [f"{prefix}-{i:01000}".encode() for i in range(int(count))]
        start = time.monotonic()
        try:
            reply = add_and_query(stub, token, name, keys, consistency)
        except grpc.RpcError as error:
            reply = {"reason": reason(error), "message": str(error)}
        print(json.dumps(reply | {"seconds": time.monotonic() - start}), flush=True)


if __name__ == "__main__":
    main()
