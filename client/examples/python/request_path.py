"""Serves GET /TOKEN on the port given, and refuses the tokens that may have been revoked."""

import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import bloomsmith

revoked = bloomsmith.connect().filter("revoked")


def check(token: str) -> HTTPStatus:
    try:
        is_revoked = revoked.contains(token, timeout=2)
    except bloomsmith.Error as error:
        # Without an answer the token may be revoked, so it does not pass.
        print(error, file=sys.stderr)
        return HTTPStatus.SERVICE_UNAVAILABLE
    return HTTPStatus.FORBIDDEN if is_revoked else HTTPStatus.OK


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # Decoded, or another spelling of a revoked token would pass.
        token = unquote(self.path.partition("?")[0]).removeprefix("/")
        self.send_response(check(token))
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("listening on port", server.server_port, flush=True)
server.serve_forever()
