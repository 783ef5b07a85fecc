"""Proxies that lose replies and break streams."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import grpc

PREVIOUS_ATTEMPTS = "grpc-previous-rpc-attempts"
SERVICE = "/bloomsmith.v1.FilterService/"
ADD_STREAM = SERVICE + "AddStream"


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, test, upstream):
        # With retries on, gRPC would take the header of a retry for its own, and drop it.
        self.channel = grpc.insecure_channel(upstream, [("grpc.enable_retries", 0)])
        test.addCleanup(self.channel.close)
        server = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        test.addCleanup(lambda: server.stop(None).wait())

    def service(self, details):
        def forward(requests, context):
            headers = [
                pair for pair in details.invocation_metadata if pair.key == PREVIOUS_ATTEMPTS
            ]
            try:
                yield from self.relay(details.method, requests, headers, context)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(forward)

    def relay(self, method, requests, headers, context):
        return self.channel.stream_stream(method)(requests, metadata=headers)


class LossyProxy(Proxy):
    """Loses the replies to the first try of every call."""

    def relay(self, method, requests, headers, context):
        replies = super().relay(method, requests, headers, context)
        if method.startswith(SERVICE) and not headers:
            next(replies)
            replies.cancel()
            context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")
        return replies


class RetryingProxy(LossyProxy):
    """Also makes the second try of an AddStream, which the examples do not."""

    def relay(self, method, requests, headers, context):
        if method == ADD_STREAM:
            batches = list(requests)
            list(self.channel.stream_stream(method)(iter(batches)))
            requests, headers = iter(batches), [(PREVIOUS_ATTEMPTS, "1")]
        return super().relay(method, requests, headers, context)


class BreakingProxy(Proxy):
    """Fails an AddStream after it has answered a few batches."""

    def relay(self, method, requests, headers, context):
        if method == ADD_STREAM:
            yield from super().relay(method, islice(requests, 8), headers, context)
            context.abort(grpc.StatusCode.UNAVAILABLE, "the stream broke")
        yield from super().relay(method, requests, headers, context)
