"""A proxy that loses the replies to the first try of every call."""

from concurrent.futures import ThreadPoolExecutor

import grpc

PREVIOUS_ATTEMPTS = "grpc-previous-rpc-attempts"
SERVICE = "/bloomsmith.v1.FilterService/"


class LossyProxy(grpc.GenericRpcHandler):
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
            replies = self.channel.stream_stream(details.method)(requests, metadata=headers)
            try:
                if details.method.startswith(SERVICE) and not headers:
                    next(replies)
                    replies.cancel()
                    context.abort(grpc.StatusCode.UNAVAILABLE, "the reply was lost")
                yield from replies
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(forward)
