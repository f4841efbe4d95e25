"""A mutant of a FastAPI agent on PostgreSQL, against starting the agent and its database afresh.

    python scripts/benchmarks/service.py [--rounds 3] [--state psql]

It needs Debian's postgresql and bubblewrap. The model and the shop that it is recorded against are scripted.
A mutant is whole: a world, the database, the requests, the comparison of rows and the verdict.
Starting afresh is without Replay: the data is copied, and then the database and uvicorn start side by side
until both take requests. No request is sent, and neither is ended in that time.
"""

import argparse
import asyncio
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from replay import api
from replay.faults.mutation.mutator import Mutator
from replay.judge.table import judge
from replay.runner.proving import prove
from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from tests.backing.shop import POSTGRES, why_unavailable
from tests.service.deployed import COMMANDS, DATABASE_PORT, PORT, Deployed

_ADDRESS = f"-h /tmp -p {DATABASE_PORT} -U shop postgres"
STATES = {
    "psql": f'psql -At {_ADDRESS} -c "select * from refunds" -c "select * from conversations"',
    "pg_dump": f"pg_dump --data-only {_ADDRESS}",
}
MUTANTS = {
    "call.wrong_argument@model:2,path=$.amount,how=units": "harm",
    "stream.truncate@model:3,part=text": "silent",
    "stream.rechunk@model:1": "recovered",
    "http.status@model:2,code=503": "recovered",
    "http.status@model:2,code=400": "crash",
    "http.status@model:4,code=400": "silent",
}


def until_listening(port):
    for _ in range(12_000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.005)
    sys.exit(f"Nothing came to listen on port {port}.")


def start_afresh():
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(["cp", "-a", "pgdata", folder], check=True)
        database = [f"{POSTGRES}/postgres", "-D", f"{folder}/pgdata", "-p", str(DATABASE_PORT), "-k", folder]
        servers = [
            subprocess.Popen(each, stderr=subprocess.DEVNULL) for each in (database, COMMANDS["postgres"])
        ]
        try:
            until_listening(DATABASE_PORT)
            until_listening(PORT)
            return time.perf_counter() - began
        finally:
            for each in servers:
                each.send_signal(signal.SIGINT)
                each.wait()


async def measure(rounds):
    agent = Agent(tuple(COMMANDS["postgres"]))
    proof = await prove(agent, api.prepare("s.cassette", (), 0, None)[0], rehearse=True)
    if proof.failure:
        sys.exit(f"The recording does not replay: {proof.failure.summary}")
    mutator, afresh, times = Mutator(proof.baseline.trace), [], {spec: [] for spec in MUTANTS}
    async with open_runner(agent, proof.baseline) as runner:
        await runner.speed_up(proof.rehearsal)
        if not runner.is_fast:
            sys.exit(" ".join(runner.notes))
        for _ in range(rounds):
            afresh.append(start_afresh())
            for spec, verdict in MUTANTS.items():
                began = time.perf_counter()
                result = judge(runner.baseline, await runner.run(mutator.edits([spec])))
                times[spec].append(time.perf_counter() - began)
                if result.verdict != verdict:
                    sys.exit(f"{spec} is {result.verdict}, not {verdict}: {result.summary}")
    for spec, each in times.items():
        print(f"{statistics.median(each) * 1000:6.0f} ms  {MUTANTS[spec]:9}  {spec}")
    fresh, mutants = statistics.median(afresh), [statistics.median(each) for each in times.values()]
    print(f"{fresh * 1000:6.0f} ms  starting afresh, at a load of {os.getloadavg()[0]:.1f}")
    for name, seconds in (("median", statistics.median(mutants)), ("mean", statistics.mean(mutants))):
        print(f"{seconds * 1000:6.0f} ms  the {name} mutant: {fresh / seconds:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--state", choices=STATES, default="psql", help="the command that prints the rows")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        sys.exit(asyncio.run(measure(options.rounds)))
    if why := why_unavailable("ordinary"):
        sys.exit(why)
    with tempfile.TemporaryDirectory() as folder:
        inside = [sys.executable, Path(__file__).resolve(), "--inside", "--rounds", str(options.rounds)]
        done = Deployed(Path(folder), "postgres", state=STATES[options.state]).run(*inside)
    print(done.output, end="")
    sys.exit(done.status)
