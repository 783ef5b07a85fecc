"""Opens a channel from the BLOOMSMITH_* variables."""

import contextlib
import os
import socket
from pathlib import Path

import grpc


def connect() -> grpc.Channel:
    servers = (os.getenv("BLOOMSMITH_SERVER") or "127.0.0.1:50051").split(",")
    config = Path(__file__).with_name("service_config.json").read_text()
    options = [
        ("grpc.service_config", config),
        ("grpc.default_authority", servers[0]),
        # Streams have no deadline, so pings must find a server that has gone silent.
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.http2.ping_timeout_ms", 20_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    # gRPC takes one DNS name, whose records are the replicas, or a list of IP addresses.
    target = servers[0] if len(servers) == 1 else "ipv4:" + ",".join(resolve(servers))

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


def resolve(servers: list[str]) -> list[str]:
    """Skips a name that does not resolve, since a replica that is down may have no record."""
    addresses = []
    for server in servers:
        host, _, port = server.rpartition(":")
        with contextlib.suppress(OSError, UnicodeError):
            addresses.append(f"{socket.gethostbyname(host)}:{port}")
    if not addresses:
        raise OSError(f"cannot resolve any of {','.join(servers)}")
    return addresses
