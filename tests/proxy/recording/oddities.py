"""An agent that asks for each odd response on one kept connection, and prints what it saw as JSON."""

import json
import socket
import sys
import time
from http.client import HTTPConnection, HTTPException, HTTPResponse
from urllib.parse import urlsplit
from urllib.request import getproxies

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

origin, sockets, *names = sys.argv[1:]
proxy = urlsplit(getproxies()["http"])
seen = {}


def tunnel():
    connection = HTTPConnection(proxy.hostname, proxy.port, timeout=20)
    connection.set_tunnel(origin)
    connection.connect()
    return connection


def ask(connection, method, name):
    headers = {"Host": "other.example"} if name == "other-host" else {}
    connection.request(method, f"/{name}", headers=headers)
    response = connection.getresponse()
    return [response.status, response.read().decode()]


for name in names:
    connection = tunnel()
    try:
        seen[name] = ask(connection, {"head": "HEAD", "lower-case": "patch"}.get(name, "GET"), name)
        assert ask(connection, "GET", "plain") == [200, "ok"]
    except (OSError, HTTPException) as error:
        seen[name] = "broken" if isinstance(error, ConnectionError) else repr(error)

halting = tunnel().sock
halting.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
halting.sendall(b"GET /hal")
time.sleep(0.1)
halting.sendall(f"ting HTTP/1.1\r\nhost: {origin}\r\n\r\n".encode())
answer = HTTPResponse(halting)
answer.begin()
seen["halting"] = [answer.status, answer.read().decode()]

bodiless = tunnel().sock
bodiless.sendall(f"GET /304-chunked HTTP/1.1\r\nhost: {origin}\r\nconnection: close\r\n\r\n".encode())
seen["after-304"] = bodiless.makefile("rb").read().partition(b"\r\n\r\n")[2].decode()

http2 = tunnel().sock
http2.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
http2.recv(1)

for how in ("dropped", "no-code", "code"):
    with connect(f"ws://{sockets}/{how}") as talk:
        try:
            talk.send(how)
            talk.recv()
        except ConnectionClosed as closed:
            seen[how] = closed.rcvd and [closed.rcvd.code, closed.rcvd.reason]

print(json.dumps(seen))
