"""Replayed requests a second for a 50-event stream, against aimock and, with --all, timefork and mitmdump.

Run: python scripts/benchmarks/replay_rate.py [--all] [FOLDER]. The peers go into FOLDER, by default
a temporary one, with npm and pip. Every server stays on loopback and forwards no miss. One client keeps
16 connections busy, and counts the events of each response. Each named request opens a run. The server is
full, so it ends as many as it opens, and their judging is part of the figure.
"""

import json
import os
import random
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import psutil

EVENTS, CONNECTIONS, ROUNDS = 50, 16, 3
# A machine's speed changes from one second to the next, so the two servers are measured by turns.
TURNS = 12
TIMEFORK_REQUESTS = 80
PIECES = [f"piece {number:02} of the tape"[:20] for number in range(EVENTS - 3)]
BIN = Path(sys.executable).parent
ENV = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}


def question(conversation: object, at: object) -> bytes:
    messages = [
        {"role": "system", "content": f"Conversation {conversation}, begun at {at}."},
        {"role": "user", "content": "hi"},
    ]
    return json.dumps({"model": "gpt-4o", "stream": True, "messages": messages}).encode()


def fresh(is_unix_time: bool = False) -> bytes:
    at = BEGUN + timedelta(seconds=random.getrandbits(24))
    conversation = uuid.UUID(int=random.getrandbits(128), version=4)
    return question(conversation, int(at.timestamp()) if is_unix_time else at.isoformat())


def new_run() -> str:
    return f"Replay-Run: {random.getrandbits(64)}\r\n"


BEGUN = datetime(2026, 1, 1, tzinfo=UTC)
RECORDED = question("7c9e6679-7425-40de-944b-e07fc1f90ae7", BEGUN.isoformat())
SAME, UNSHARED = "unnamed, the same", "named, no two alike"
WORKLOADS: dict[str, Callable[[], tuple[str, bytes]]] = {
    SAME: lambda: ("", RECORDED),
    "named, the same": lambda: (new_run(), RECORDED),
    "named, fresh id and time": lambda: (new_run(), fresh()),
    "named, fresh id, Unix time": lambda: (new_run(), fresh(is_unix_time=True)),
    # The server cannot tell that this header means nothing, so it matches and judges every run.
    UNSHARED: lambda: (f"{new_run()}X-Nonce: {random.getrandbits(96):x}\r\n", fresh(is_unix_time=True)),
}


def events() -> list[bytes]:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1767225600, "model": "gpt-4o"}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in PIECES), {}]
    choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"} for delta in deltas]
    lines = [json.dumps({**head, "choices": [choice]}, separators=(",", ":")) for choice in choices]
    return [f"data: {line}\n\n".encode() for line in [*lines, "[DONE]"]]


def is_whole(response: bytes) -> bool:
    if response.endswith(b"\r\n0\r\n\r\n"):
        return True
    head, blank, body = response.partition(b"\r\n\r\n")
    length = head.lower().partition(b"content-length:")[2].split()
    return bool(blank and length) and len(body) >= int(length[0])


def requests_for(url: str, count: int, workload: str) -> list[bytes]:
    """Made before the clock starts, or the client would be the slower side."""
    address = urlsplit(url)
    start = f"POST {address.path}/chat/completions HTTP/1.1\r\nHost: {address.netloc}\r\n"
    return [
        f"{start}{header}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
        for header, body in (WORKLOADS[workload]() for _ in range(count))
    ]


def load(url: str, requests: list[bytes]) -> None:
    address, selector, count = urlsplit(url), selectors.DefaultSelector(), len(requests)
    received: dict[socket.socket, bytes] = {}
    for _ in range(min(CONNECTIONS, count)):
        connection = socket.create_connection((address.hostname, address.port))
        selector.register(connection, selectors.EVENT_READ, connection)
        received[connection] = b""
        connection.sendall(requests.pop())
    answered = 0
    while answered < count:
        for key, _ in selector.select(60) or sys.exit(f"{url} fell silent"):
            data = key.data.recv(1 << 16) or sys.exit(f"{url} closed a connection")
            response = received[key.data] = received[key.data] + data
            if is_whole(response):
                if response.count(b"data: ") != EVENTS:
                    sys.exit(f"{url} did not send {EVENTS} events: {response[:300]!r}")
                received[key.data], answered = b"", answered + 1
                if requests:
                    key.data.sendall(requests.pop())
    for connection in received:
        connection.close()


def measure(url: str, pid: int, count: int, workload: str = SAME) -> list[float]:
    """The medians, after one round to warm up, of requests a second and of requests a CPU-second."""
    server, rounds = psutil.Process(pid), []
    for _ in range(ROUNDS + 1):
        requests = requests_for(url, count, workload)
        began, used = time.perf_counter(), sum(server.cpu_times()[:2])
        load(url, requests)
        rounds.append((count / (time.perf_counter() - began), count / (sum(server.cpu_times()[:2]) - used)))
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


@contextmanager
def server(folder: Path, *command: object) -> Iterator[tuple[str, int]]:
    """`{}` in the command stands for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    words = [str(word).replace("{}", str(port)) for word in command]
    with subprocess.Popen(
        words, cwd=folder, env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if process.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1", process.pid
        finally:
            process.terminate()


def install(peers: Path, everyone: bool) -> None:
    if not (peers / "node_modules/.bin/llmock").exists():
        subprocess.run(
            ["npm", "install", "--silent", "--prefix", peers, "@copilotkit/aimock@1.44.0"], check=True
        )
    if everyone and not (peers / "tf/bin/timefork").exists():
        subprocess.run([sys.executable, "-m", "venv", peers / "tf"], check=True)
        subprocess.run([peers / "tf/bin/pip", "install", "-q", "timefork==0.3.3"], check=True)


def rows(peers: Path, folder: Path, everyone: bool) -> Iterator[tuple[str, str, list[float]]]:
    from replay.demo.server import Reply, Server

    this = [sys.executable, os.path.abspath(__file__)]
    stream = {
        "POST */chat/completions": lambda _: Reply(events(), headers={"Content-Type": "text/event-stream"})
    }
    with Server(stream) as stub:
        env = ENV | {"TIMEFORK_UPSTREAM_OPENAI": stub.url}

        def run(*command: object) -> str:
            words = list(map(str, command))
            return subprocess.run(
                words, cwd=folder, env=env, capture_output=True, text=True, check=True
            ).stdout

        run(BIN / "replay", "record", "-o", "one.cassette", "--", *this, "--once", stub.url)
        fixture = {"match": {"userMessage": "hi"}, "response": {"content": "".join(PIECES)}}
        (folder / "aimock.json").write_text(json.dumps({"fixtures": [fixture]}))
        aimock = ("-h", "127.0.0.1", "-p", "{}", "-f", "aimock.json", "--strict", "--log-level", "silent")
        with (
            server(folder, BIN / "replay", "serve", "one.cassette", "--port", "{}") as ours,
            server(folder, peers / "node_modules/.bin/llmock", *aimock) as theirs,
        ):
            load(theirs[0], requests_for(theirs[0], 2000, SAME))
            for workload in WORKLOADS:
                # The first round replaces all the open runs.
                counts = ((ours, 2000 if workload == UNSHARED else 5000), (theirs, 600))
                turns = [[measure(*each, count, workload) for each, count in counts] for _ in range(TURNS)]
                for name, rates in zip(("replay serve", "aimock"), zip(*turns, strict=True), strict=True):
                    yield name, workload, [statistics.fmean(column) for column in zip(*rates, strict=True)]
        if not everyone:
            return

        mitmdump = (BIN / "mitmdump", "-q", "--set=confdir=mc", f"--mode=reverse:{stub.url}@127.0.0.1:{{}}")
        with server(folder, *mitmdump, "-w", "one.flow") as (url, _):
            load(url, requests_for(url, 1, SAME))
        settings = ("server_replay_reuse=true", "server_replay_extra=404", "connection_strategy=lazy")
        with server(folder, *mitmdump, "-S", "one.flow", *(f"--set={each}" for each in settings)) as (
            url,
            pid,
        ):
            yield "mitmdump", SAME, measure(url, pid, 200)

        # It answers each recorded call once, and only to its own child.
        timefork = peers / "tf/bin/timefork"
        run(timefork, "init")
        run(timefork, "record", "-l", "base", "--", *this, "--child")
        run(timefork, "replay", "base", "--on-diverge", "block", "--", *this, "--child")
        yield "timefork", SAME, json.loads((folder / "timefork.json").read_text())


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--once"]:
        from urllib.request import Request, urlopen

        urlopen(
            Request(f"{arguments[1]}/v1/chat/completions", RECORDED, {"Content-Type": "application/json"})
        ).read()
        return
    if arguments == ["--child"]:
        rates = measure(os.environ["OPENAI_BASE_URL"], os.getppid(), TIMEFORK_REQUESTS)
        Path("timefork.json").write_text(json.dumps(rates))
        return
    with tempfile.TemporaryDirectory() as scratch:
        everyone, folders = "--all" in arguments, [each for each in arguments if each != "--all"]
        peers, measured = Path(folders[0] if folders else scratch).absolute(), []
        install(peers, everyone)
        print(f"{'server':<14}{'requests':<28}{'a second':>10}{'a CPU-second':>14}")
        for name, workload, rates in rows(peers, Path(scratch), everyone):
            print(f"{name:<14}{workload:<28}{rates[0]:>10,.0f}{rates[1]:>14,.0f}", flush=True)
            measured.append((name, workload, rates))
    for name, workload, rates in measured:
        others = [theirs for peer, work, theirs in measured if work == workload and peer != "replay serve"]
        if name == "replay serve" and others:
            ratios = [rates[column] / max(each[column] for each in others) for column in (0, 1)]
            print(f"{workload}: {ratios[0]:.1f} times the fastest peer, {ratios[1]:.1f} times by CPU")


if __name__ == "__main__":
    main(sys.argv[1:])
