"""The control port. It has threads of its own, so that a busy proxy cannot delay the kill switch."""

import contextlib
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any

from replay.errors import ReplayError
from replay.staging.control.access import Access, url_of
from replay.staging.control.api import Api, Controlled, refusal
from replay.staging.control.kill_switch import MARK_POLL_SECONDS
from replay.staging.control.registry import Entry, StopMark, registered
from replay.staging.control.transport import TOKEN_VARIABLE
from replay.traffic.http import Headers, Request, Response
from replay.traffic.limits import MIB

MAX_REQUEST_BYTES = MIB
_ALWAYS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
}


@contextlib.contextmanager
def control_port(controlled: Controlled, access: Access, port: int = 0) -> Iterator[str]:
    """Serves the API, dashboard and metrics, where `replay stop` finds them. Gives their URL."""
    try:
        server = _Server(controlled, access, port)
    except OSError as error:
        raise ReplayError(
            f"the control port cannot listen on {access.host}:{port}: {(error.strerror or '').lower()}. "
            "Choose another with --control-port."
        ) from error
    url = url_of(access.host, server.server_address[1])
    entry = Entry(controlled.kind, controlled.active_faults.mark.identity, controlled.url, url)
    server.stop_request = entry.stop_request
    with server, registered(entry):
        threading.Thread(target=server.serve_forever, args=(MARK_POLL_SECONDS,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # On Windows, this option would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = 128
    stop_request: StopMark

    def __init__(self, controlled: Controlled, access: Access, port: int) -> None:
        self.api, self.access = Api(controlled), access
        self._active_faults = controlled.active_faults
        self.address_family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        super().__init__((access.host, port), _Visit)

    def service_actions(self) -> None:
        if self.stop_request.is_set():
            with contextlib.suppress(ReplayError):
                self._active_faults.stop()
                self.stop_request.clear()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Visit(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        response = self._respond(Headers.of(self.headers.items()))
        self.send_response_only(response.status)
        for name, value in (*response.headers, *_ALWAYS.items(), ("Content-Length", str(len(response.body)))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    do_POST = do_PUT = do_DELETE = do_OPTIONS = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _respond(self, headers: Headers) -> Response:
        length = headers.get("content-length") or "0"
        if headers.get("transfer-encoding") or not (length.isascii() and length.isdigit()):
            return refusal(411, "the request needs a Content-Length.")
        if len(length) > 9 or int(length) > MAX_REQUEST_BYTES:
            return refusal(413, f"the request is larger than the limit of {MAX_REQUEST_BYTES // MIB} MiB.")
        request = Request(self.command, self.path, headers, self.rfile.read(int(length)))
        return _turned_away(self.server.access, request) or self.server.api.respond(request)


def _turned_away(access: Access, request: Request) -> Response | None:
    host, origin = request.headers.get("host"), request.headers.get("origin")
    if not access.is_own_host(host):
        return refusal(403, "the Host header does not name this machine. Allow a name with --control-name.")
    is_page_load = request.method == "GET" and request.path == "/"
    is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_page_load
    if is_foreign or origin not in ("", f"http://{host}", f"https://{host}"):
        return refusal(403, "the control port takes no requests from other sites' pages.")
    if not access.accepts(request.headers.get("authorization")):
        denied = refusal(401, f"the control port needs its token. Set ${TOKEN_VARIABLE} to it.")
        return replace(denied, headers=denied.headers.with_value("WWW-Authenticate", 'Basic realm="Replay"'))
    return None
