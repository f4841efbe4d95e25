"""An upstream that misbehaves on request, and that can also stand in for a company's proxy."""

import json
import select
import socket
import struct
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from replay.traffic.wire.compression import compress
from tests.support import certificates

EVENTS = [b"data: one\n\n", b"data: two\n\n", b"data: three\n\n"]
LATE_SECRET = "q7Lm2Vx9Rt4Kp8Zw3Hn6"
TEXT_DELTA = b'data: {"choices":[{"index":0,"delta":{"content":"Hi"},"finish_reason":null}]}\n\n'
STOP = b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'


class Origin(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, *, tls=False):
        super().__init__(("127.0.0.1", 0), _Routes)
        if tls:
            self.socket = certificates.server_context().wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.seen = []
        self.acknowledged = threading.Semaphore(0)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Routes(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers))
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        name, _, self.rest = urlsplit(self.path).path[1:].partition("/")
        with suppress(OSError):
            getattr(self, f"route_{name}")()

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.seen.append((self.command, self.path, self.headers))
        self.close_connection = True
        if self.path.endswith(":1"):
            self.reply(b"", 407)
            return
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            with suppress(OSError):
                while (ready := select.select(list(other), [], [], 30)[0]) and (data := ready[0].recv(65536)):
                    other[ready[0]].sendall(data)

    def reply(self, body, status=200, **headers):
        self.head(status, content_length=len(body), **headers)
        self.wfile.write(body)

    def head(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def stream(self, *chunks, **headers):
        self.head(content_type="text/event-stream", transfer_encoding="chunked", **headers)
        for chunk in chunks:
            self.chunk(chunk)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def stall(self):
        self.close_connection = True
        self.rfile.read(1)

    def route_ok(self):
        self.reply(b'{"ok": true}', content_type="application/json")

    def route_denied(self):
        self.reply(b'{"error": "no"}', 401, content_type="application/json")

    def route_length(self):
        self.reply(b"%d" % len(self.body))

    def route_ack(self):
        self.server.acknowledged.release()
        self.route_ok()

    def route_handshake(self):
        self.stream(EVENTS[0])
        if self.server.acknowledged.acquire(timeout=20):
            for data in (*EVENTS[1:], b""):
                self.chunk(data)

    def route_coded(self):
        chunks, tail = compress(self.rest, EVENTS)
        self.stream(*chunks, tail, b"", content_encoding=self.rest)

    def route_mislabelled(self):
        self.reply(b"not gzip", content_encoding="gzip")

    def route_search(self):
        url = self.server.url + self.path
        body = zlib.compress(json.dumps({"self": url}).encode(), wbits=31)
        self.reply(body, content_type="application/json", content_encoding="gzip", link=f"<{url}>")

    def route_hint(self):
        self.reply(f"use {LATE_SECRET} next time".encode(), content_type="text/plain")

    def route_silent(self):
        self.stall()

    def route_stall(self):
        self.stream(*EVENTS[: int(self.rest)])
        self.stall()

    def route_v1(self):
        self.stream(TEXT_DELTA, *([STOP] if b"whole" in self.body else []))
        self.stall()

    def route_drop(self):
        self.close_connection = True
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def route_cut(self):
        self.stream(EVENTS[0])
        self.close_connection = True

    def route_zeros(self):
        self.head(content_length=int(self.rest) << 20)
        for _ in range(int(self.rest)):
            self.wfile.write(bytes(1 << 20))

    def route_interim(self):
        self.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        self.route_ok()

    def route_trailer(self):
        self.stream(EVENTS[0])
        self.wfile.write(b"0\r\nchecksum: 1\r\n\r\n")

    def route_echo(self):
        self.reply(self.body)
