"""Throughput of `replay proxy` with no rule matching, as a ratio to mitmdump's.

Each proxies the same loopback traffic in turn: named runs of model calls and tool calls. Replay has rules
that match none of it. It is measured again while its metrics are scraped, since it then summarises every
run. Bare mitmdump holds a stream back until it is whole, so for streams it is also measured with streaming
on. CPU time is the proxy's own, up to its exit.

Run: python scripts/benchmarks/proxy.py [--requests N] [--rounds N]
"""

import argparse
import asyncio
import json
import os
import signal
import socket
import statistics
import subprocess
import sysconfig
import tempfile
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import psutil

CONNECTIONS = 20
REQUESTS_IN_A_RUN = 10
RULES = "rules: ['http.status@*/refunds,code=500', 'model.503@model:another-model', 'tool.slow@*/search']"
QUESTION = json.dumps(
    {"model": "gpt-4o-mini", "stream": True, "messages": [{"role": "user", "content": "Where is it? " * 80}]}
).encode()
EVENTS = [{"choices": [{"index": 0, "delta": {"content": "word "}}]}] * 10
EVENTS += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]
STREAM = [f"data: {line}\n\n".encode() for line in [*map(json.dumps, EVENTS), "[DONE]"]]
WHOLE = [json.dumps({"choices": [{"message": {"content": "word " * 10}, "finish_reason": "stop"}]}).encode()]
LAST_CHUNK = b"0\r\n\r\n"


def response(media_type: bytes, chunks: list[bytes]) -> bytes:
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ntransfer-encoding: chunked\r\n\r\n" % media_type
    return head + b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) + LAST_CHUNK


async def upstream(answer: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            if head.startswith(b"POST"):
                await reader.readexactly(len(QUESTION))
                writer.write(answer)
            else:
                writer.write(response(b"application/json", [b'{"path": "%s"}' % head.split()[1]]))
    except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
        writer.close()


async def client(port: int, origin: str, name: int, count: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for number in range(count):
        headers = f"host: {origin}\r\nreplay-run: {name}-{number // REQUESTS_IN_A_RUN}\r\n"
        if number % 2:
            line, body, expected = f"POST http://{origin}/v1/chat/completions", QUESTION, "stop"
            headers += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        else:
            expected = f"/orders/{name}-{number}"
            line, body = f"GET http://{origin}{expected}", b""
        writer.write(f"{line} HTTP/1.1\r\n{headers}\r\n".encode() + body)
        assert expected.encode() in await reader.readuntil(b"\r\n" + LAST_CHUNK)
    writer.close()


async def measure(command: list[str], origin: str, requests: int) -> tuple[float, float]:
    """Requests in a second of wall time, and in a second of the proxy's CPU time."""
    port, control = free_port(), free_port()
    is_scraped = command[-1] == "--control-port"
    command = [*command, str(control), "--port"] if is_scraped else command
    with subprocess.Popen([*command, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            await warm_up(port, origin)
            if is_scraped:
                scrape(control)
            before, began = sum(psutil.Process(process.pid).cpu_times()[:2]), time.monotonic()
            each = requests // CONNECTIONS
            await asyncio.gather(*(client(port, origin, name, each) for name in range(CONNECTIONS)))
            seconds = time.monotonic() - began
        finally:
            process.send_signal(signal.SIGTERM)
        usage = os.wait4(process.pid, 0)[2]
    return requests / seconds, requests / (usage.ru_utime + usage.ru_stime - before)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def scrape(port: int) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    assert b"replay_runs_total" in connection.getresponse().read()


async def warm_up(port: int, origin: str) -> None:
    for _ in range(600):
        try:
            return await client(port, origin, CONNECTIONS, 100)
        except ConnectionError:
            await asyncio.sleep(0.1)
    raise SystemExit("The proxy did not start.")


async def main(requests: int, rounds: int, folder: Path) -> None:
    (folder / "rules.yaml").write_text(RULES)
    os.environ["REPLAY_HOME"] = str(folder)
    scripts = sysconfig.get_path("scripts")
    bare = [f"{scripts}/mitmdump", "-q", f"--set=confdir={folder}", "--listen-host=127.0.0.1"]
    ours = [f"{scripts}/replay", "proxy", f"--rules={folder}/rules.yaml", "--idle=1"]
    commands = {
        "bare mitmdump": [*bare, "-p"],
        "replay proxy": [*ours, "--port"],
        "replay proxy, scraped": [*ours, "--control-port"],
    }
    await compare("whole answers", response(b"application/json", WHOLE), commands, requests, rounds)
    (folder / "stream.py").write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
    commands["mitmdump, streaming"] = [*bare, "-s", f"{folder}/stream.py", "-p"]
    await compare("streamed answers", response(b"text/event-stream", STREAM), commands, requests, rounds)


async def compare(
    title: str, answer: bytes, commands: dict[str, list[str]], requests: int, rounds: int
) -> None:
    server = await asyncio.start_server(partial(upstream, answer), "127.0.0.1", 0)
    origin = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append(await measure(command, origin, requests))
    medians = {name: [*map(statistics.median, zip(*rows, strict=True))] for name, rows in results.items()}
    bare_wall, bare_cpu = medians["bare mitmdump"]
    print(f"{title:24}requests a second   a CPU second")
    for name, (wall, cpu) in medians.items():
        print(
            f"  {name:22}{wall:10.0f} ({wall / bare_wall:.2f}){cpu:8.0f} ({cpu / bare_cpu:.2f})", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(arguments.requests, arguments.rounds, Path(scratch)))
