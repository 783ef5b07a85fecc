from pathlib import Path

import grpc


def connect(replicas: list[str], ca: bytes | None = None, local: bool = False) -> grpc.Channel:
    """Takes one NAME:PORT whose DNS records are the replicas, or an IP:PORT for each."""
    config = Path("service_config.json").read_text()
    if local:
        config = config.replace(
            '"serviceName": "bloomsmith.v1.FilterService"', '"serviceName": "local"'
        )
    options = [
        ("grpc.service_config", config),
        # Without this, every call to an ipv4: list fails.
        ("grpc.default_authority", replicas[0]),
        # A call of any size that the server takes is kept for a retry.
        ("grpc.per_rpc_retry_buffer_size", 5 << 20),
        # A replica that answers no ping for a second loses its connection.
        ("grpc.keepalive_time_ms", 250),
        ("grpc.http2.ping_timeout_ms", 1000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    target = replicas[0] if len(replicas) == 1 else "ipv4:" + ",".join(replicas)
    if ca is None:
        return grpc.insecure_channel(target, options)
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(ca), options)
