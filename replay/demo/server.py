"""A small HTTP server on loopback that answers from a table of routes and logs every request."""

import json
import socketserver
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Reply:
    """Bytes are sent whole. Any other body is sent chunk by chunk, as it is iterated."""

    body: bytes | Iterable[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, value: object, status: int = 200) -> Self:
        return cls(json.dumps(value).encode(), status, {"Content-Type": "application/json"})

    @classmethod
    def of_events(cls, events: Iterable[str]) -> Self:
        chunks = (f"{event}\n\n".encode() for event in events)
        return cls(chunks, headers={"Content-Type": "text/event-stream; charset=utf-8"})


type Route = Callable[[Request], Reply]


class Server(socketserver.ThreadingTCPServer):
    """Serves inside a `with` block. `routes` is keyed by globs such as `GET /orders/*`; the last fit wins."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, routes: Mapping[str, Route]) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.routes = dict(routes)
        self.requests: list[Request] = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        for pattern, route in reversed(self.routes.items()):
            if fnmatchcase(f"{request.method} {request.path}", pattern):
                return route(request)
        return Reply.of_json({"error": "not found"}, 404)

    def handle_error(self, request: Any, client_address: Any) -> None:
        client_left = isinstance(sys.exception(), ConnectionError)
        if not client_left:
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def _serve(self) -> None:
        reply = self.server.answer(Request(self.command, self.path, self.headers, self._read_body()))
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if isinstance(reply.body, bytes):
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, reply.body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve
