"""What stands between a library and a real server, to lose replies and to give errors."""

import contextlib
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.any_pb2 import Any
from google.rpc import error_details_pb2, status_pb2

from servers import eventually, free_addresses, scratch

FILTER_SERVICE = "/bloomsmith.v1.FilterService/"


class Relay:
    """Passes bytes on, as a load balancer does."""

    def __init__(self, test, upstream):
        host, port = upstream.split(":")
        self.upstream = (host, int(port))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets = []
        self.muted = set()
        test.addCleanup(self.listener.close)
        test.addCleanup(self.listener.shutdown, socket.SHUT_RDWR)
        test.addCleanup(self.cut)
        threading.Thread(target=self.accept, daemon=True).start()

    def mute(self):
        """The connections that exist lose all that the server sends. Later ones work."""
        self.muted = {to_server for _, to_server in self.sockets}

    def cut(self):
        for pair in list(self.sockets):
            hang_up(*pair)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                to_client, _ = self.listener.accept()
                to_server = socket.create_connection(self.upstream)
                self.sockets.append((to_client, to_server))
                for ends in (to_client, to_server), (to_server, to_client):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source, target):
        with source, contextlib.suppress(OSError):
            try:
                while data := source.recv(1 << 16):
                    if source not in self.muted:
                        target.sendall(data)
            finally:
                hang_up(source, target)


def hang_up(*sockets):
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class Refuser(grpc.GenericRpcHandler):
    """A gRPC proxy that answers calls on filters with the errors in `refusals`, one each."""

    def __init__(self, test, upstream):
        # Each is a status code, and the name of an ErrorReason or None.
        self.refusals = []
        # Refusals wait while it is clear.
        self.gate = threading.Event()
        self.gate.set()
        self.channel = grpc.insecure_channel(upstream, [("grpc.enable_retries", 0)])
        test.addCleanup(self.channel.close)
        server = grpc.server(ThreadPoolExecutor(64), [self])
        self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        test.addCleanup(lambda: server.stop(None).wait())

    def service(self, details):
        def forward(requests, context):
            # As the server does, it takes a stream before it has a message.
            context.send_initial_metadata([])
            if details.method.startswith(FILTER_SERVICE) and self.refusals:
                next(requests, None)
                self.gate.wait()
                refuse(context, *self.refusals.pop(0))
            replies = self.channel.stream_stream(details.method)(requests)
            context.add_callback(replies.cancel)
            try:
                yield from replies
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata() or ())
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(forward)


def refuse(context, code, reason):
    message = "refused by the test"
    if reason:
        info = Any()
        info.Pack(error_details_pb2.ErrorInfo(domain="bloomsmith", reason=reason))
        status = status_pb2.Status(code=code.value[0], message=message, details=[info])
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(code, message)


def nginx(test, upstream):
    """Starts nginx at its defaults, and returns its address."""
    (address,), reservation = free_addresses(1)
    test.enterContext(reservation)
    directory = scratch(test)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    paths = "".join(f"{kind}_temp_path temporary;" for kind in kinds)
    server = f"listen {address} http2; location / {{ grpc_pass grpc://{upstream}; }}"
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log errors; events {}"
        f"http {{ access_log off; {paths} server {{ {server} }} }}"
    )
    command = ["nginx", "-p", directory, "-c", "nginx.conf", "-e", "errors"]
    test.addCleanup(test.enterContext(subprocess.Popen(command)).kill)
    eventually((directory / "nginx.pid").exists, "nginx to listen")
    return address
