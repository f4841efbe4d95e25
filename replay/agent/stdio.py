"""`replay mcp`: stands between an MCP client and its stdio server, or in place of that server."""

from __future__ import annotations

import json
import os
import re
import select
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import IO, Any
from urllib.parse import quote

from .tool import Run, begin, connect, post, report

_LAUNCHER = re.compile(
    r"(python|pypy)[\d.]*|node|npx|npm|pnpm|yarn|bunx?|deno|tsx|uvx?|pipx|poetry|docker|podman|java|ruby"
    r"|go|dotnet|(ba|z)?sh|env|run|exec|dlx|tool|-.*|\w+=.*"
)
_INTERNAL_ERROR = -32603
_SERVER_DIED = 1
_POLL_MILLISECONDS = 5


def server_name(command: Sequence[str]) -> str:
    """The script, module or package, without what differs between machines: folders and a version."""
    names = [os.path.basename(word.rstrip("/")) for word in command if not re.match(r"-|\w+=", word)]
    name = next((name for name in names if name and not _LAUNCHER.fullmatch(name)), "server")
    return re.split(r"[@:=\s]", name)[0] or "server"


def _request(name: str, line: bytes) -> bytes:
    return post(f"http://mcp.replay.invalid/{quote(name, safe='')}", line.strip(), {})


def _messages(line: bytes) -> list[dict[str, Any]]:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return []
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _asked_ids(line: bytes) -> list[Any]:
    return [each["id"] for each in _messages(line) if "method" in each and each.get("id") is not None]


def _client_lines() -> Iterator[bytes]:
    # Not sys.stdin: a thread that waits on it would hold up the interpreter's exit.
    with open(0, "rb", closefd=False) as client:
        yield from (line for line in client if line.strip())


def _write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


class Recorded:
    """Runs the real server, and reports each request with its reply."""

    def __init__(self, run: Run, name: str) -> None:
        self._run, self._name = run, name
        self._tickets: dict[str, str] = {}
        self._leading: list[bytes] = []

    def serve(self, command: Sequence[str]) -> int:
        """Raises OSError if the server cannot be started."""
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert server.stdin and server.stdout
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: server.send_signal(received))
        client = threading.Thread(target=self._pass_requests, args=(server.stdin,), daemon=True)
        client.start()
        for line in server.stdout:
            # First, since the client may end the run as soon as it has the reply.
            self._note_reply(line)
            with suppress(BrokenPipeError):
                _write_all(1, line)
        ending = "reset" if client.is_alive() else "stall"
        for ticket in set(self._tickets.values()):
            report(self._run, ticket, 0, ending=ending)
        status = server.wait()
        return status if status >= 0 else 128 - status

    def _pass_requests(self, server: IO[bytes]) -> None:
        with suppress(BrokenPipeError), server:
            for line in _client_lines():
                ticket, ids = begin(self._run, _request(self._name, line)), _asked_ids(line)
                self._tickets.update(dict.fromkeys(map(repr, ids), ticket))
                if not ids:
                    report(self._run, ticket, 202)
                _write_all(server.fileno(), line)

    def _note_reply(self, line: bytes) -> None:
        if not (messages := _messages(line)):
            return
        # Progress, logs and the server's own requests go with the reply that they lead up to.
        self._leading.append(line.strip())
        replies = [repr(each.get("id")) for each in messages if "method" not in each]
        for ticket in {self._tickets.pop(each) for each in replies if each in self._tickets}:
            if ticket in list(self._tickets.values()):
                continue
            lines, self._leading = self._leading, []
            if len(lines) == 1:
                report(self._run, ticket, 200, lines[0])
            else:
                report(self._run, ticket, 200, b"\n".join([*lines, b""]), type="application/x-ndjson")


class Replayed:
    """Answers from the run. The real server is never started."""

    def __init__(self, run: Run, name: str) -> None:
        self._run, self._name = run, name
        self._writing = threading.Lock()

    def serve(self) -> int:
        """Raises OSError if the run cannot be reached."""
        waiting: dict[object, threading.Thread] = {}
        for line in _client_lines():
            connection, ids = connect(self._run, _request(self._name, line)), _asked_ids(line)
            with connection:
                thread = threading.Thread(
                    target=self._relay, args=(HTTPResponse(connection), ids), daemon=True
                )
            thread.start()
            waiting = {key: each for key, each in waiting.items() if each.is_alive()}
            waiting[repr(ids[0]) if ids else thread] = thread
            for message in _messages(line):
                if message.get("method") == "notifications/cancelled" and isinstance(
                    message.get("params"), dict
                ):
                    waiting.pop(repr(message["params"].get("requestId")), None)
        # Like a real server, finish what was asked, unless nobody is left to read it.
        reader = select.poll()
        reader.register(1, select.POLLERR)
        while any(each.is_alive() for each in waiting.values()) and not reader.poll(_POLL_MILLISECONDS):
            pass
        return 0

    def _relay(self, response: HTTPResponse, ids: list[Any]) -> None:
        partial = b""
        try:
            with response:
                response.begin()
                if response.status >= 300:
                    self._write(_errors(response, ids))
                    return
                while data := response.read1():
                    whole, newline, partial = (partial + data).rpartition(b"\n")
                    self._write(whole + newline)
                if response.length:
                    raise ConnectionResetError
            self._write(partial and partial + b"\n")
        except (OSError, HTTPException):
            with suppress(OSError):
                self._write(partial)
            os._exit(_SERVER_DIED)

    def _write(self, data: bytes) -> None:
        with self._writing:
            _write_all(1, data)


def _errors(response: HTTPResponse, ids: list[Any]) -> bytes:
    """stdio has no status, so the failure becomes a JSON-RPC error for each request."""
    stated = next((each["error"] for each in _messages(response.read()) if "error" in each), None)
    is_well_formed = isinstance(stated, dict) and isinstance(stated.get("code"), int) and "message" in stated
    error = stated if is_well_formed else {"code": _INTERNAL_ERROR, "message": response.reason}
    return b"".join(
        json.dumps({"jsonrpc": "2.0", "id": each, "error": error}).encode() + b"\n" for each in ids
    )
