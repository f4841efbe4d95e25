"""200 concurrent runs and 100,000 requests on `replay serve`: is any crossed or lost? Does memory grow?

Each run makes up an id, which every answer must echo, and polls one URL whose recorded answers count up, so
an answer from another run's cursor shows. Run: python scripts/benchmarks/serve.py [REQUESTS]
"""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

from replay.store.cassettes import save
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response

CONCURRENT, STEPS, SAMPLES = 200, 10, 5
QUEUES = ("red", "blue")


def recording(queue: str) -> Cassette:
    job = str(uuid.uuid4())
    request = Request("GET", f"https://jobs.example/{queue}/{job}")
    answers = (Response.of_json(200, {"queue": queue, "job": job, "step": step}) for step in range(STEPS))
    return Cassette(tuple(Exchange(request, answer) for answer in answers), Outcome(0), created=time.time())


async def client(port: int, runs: list[int], tally: Counter[str], sample: "Memory") -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def call(line: str, name: str) -> object:
        writer.write(f"{line} HTTP/1.1\r\nHost: replay\r\nReplay-Run: {name}\r\n\r\n".encode())
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)
        return json.loads(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))

    while runs:
        number, job = runs.pop(), str(uuid.uuid4())
        name, queue = f"run-{number}", QUEUES[number % len(QUEUES)]
        for step in range(STEPS):
            is_own = await call(f"GET /{queue}/{job}", name) == {"queue": queue, "job": job, "step": step}
            tally["right" if is_own else "crossed"] += 1
            sample.after(tally["right"] + tally["crossed"])
        ending = await call("POST /replay/end", name)
        assert isinstance(ending, dict)
        tally[f"verdict {ending['verdict']}"] += 1
        tally["in traces"] += ending["requests"]
    writer.close()


class Memory:
    def __init__(self, pid: int, requests: int) -> None:
        self._server, self._every = psutil.Process(pid), requests // SAMPLES

    def after(self, requests: int) -> None:
        if not requests % self._every:
            print(
                f"after {requests:>7,} requests: {self._server.memory_info().rss / 2**20:.1f} MiB", flush=True
            )


async def drive(port: int, requests: int, memory: Memory) -> Counter[str]:
    runs, tally = list(range(requests // STEPS)), Counter[str]()
    await asyncio.gather(*(client(port, runs, tally, memory) for _ in range(CONCURRENT)))
    return tally


def main(requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for queue in QUEUES:
            save(recording(queue), Path(folder, queue))
        command = [sys.executable, "-m", "replay", "serve", *QUEUES, "--port", "0", "--idle", "600"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                said = ""
                while "control API" not in said:
                    said += server.stderr.readline() or sys.exit(said)
                port, *_, control = re.findall(r"http://127\.0\.0\.1:(\d+)", said)
                began = time.perf_counter()
                tally = asyncio.run(drive(int(port), requests, Memory(server.pid, requests)))
                seconds, cpu = time.perf_counter() - began, sum(psutil.Process(server.pid).cpu_times()[:2])
                page = (
                    build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{control}/metrics").read().decode()
                )
            finally:
                server.terminate()
    counted = int(sum(map(float, re.findall(r"(?m)^replay_requests_total\S* (\S+)", page))))
    print(f"{requests / seconds:,.0f} requests a second, {requests / cpu:,.0f} a CPU-second of the server")
    print(f"crossed {tally['crossed']}, lost {requests - tally['in traces']}, in /metrics {counted:,}")
    is_sound = tally["right"] == tally["in traces"] == counted == tally["verdict same"] * STEPS == requests
    sys.exit(0 if is_sound else 1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
