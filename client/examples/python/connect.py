"""Opens a channel from the BLOOMSMITH_* variables."""

import os
import socket
from pathlib import Path

import grpc


def connect() -> grpc.Channel:
    servers = (os.getenv("BLOOMSMITH_SERVER") or "127.0.0.1:50051").split(",")
    config = Path(__file__).with_name("service_config.json").read_text()
    options = [("grpc.service_config", config), ("grpc.default_authority", servers[0])]
    # gRPC takes one DNS name, whose records are the replicas, or a list of IP addresses.
    target = servers[0] if len(servers) == 1 else "ipv4:" + ",".join(map(resolve, servers))

    token = os.getenv("BLOOMSMITH_TOKEN")
    if token_file := os.getenv("BLOOMSMITH_TOKEN_FILE"):
        token = Path(token_file).read_text().split()[0]
    ca_file = os.getenv("BLOOMSMITH_TLS_CA")
    if not ca_file:
        if token:
            raise ValueError("a token needs TLS: set BLOOMSMITH_TLS_CA")
        return grpc.insecure_channel(target, options)

    credentials = grpc.ssl_channel_credentials(Path(ca_file).read_bytes())
    if token:
        bearer = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, bearer)
    return grpc.secure_channel(target, credentials, options)


def resolve(server: str) -> str:
    host, _, port = server.rpartition(":")
    return f"{socket.gethostbyname(host)}:{port}"
