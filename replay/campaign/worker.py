"""A worker process: `python -m replay.campaign.worker FD`.

It receives a Job, and then one Order each time that it sends None. It sends a Report for each order,
or a ReplayError that ends the campaign. It leaves, with all that it started, when the other end closes.
"""

import asyncio
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from replay.agent.processes import descendants
from replay.campaign.bench import Bench
from replay.campaign.orders import Report
from replay.errors import ReplayError
from replay.runner.live.oracle import ProviderTrouble
from replay.runner.streams import readable

_MOST_AT_ONCE = 8
_LOOK_EVERY = 0.06
_QUIET_LOOKS = 2


async def serve(line: Connection) -> None:
    bench = Bench(line.recv())
    runs: set[asyncio.Task[Report]] = set()
    mail = asyncio.create_task(readable(line.fileno()))
    has_asked, quiet = False, 0
    try:
        while True:
            # A plain run that waits out a delay or a hang uses no CPU, so another can start meanwhile.
            if not has_asked and (not runs or quiet >= _QUIET_LOOKS):
                line.send(None)
                has_asked, quiet = True, 0
            patience = None if has_asked else _LOOK_EVERY
            done, _ = await asyncio.wait([mail, *runs], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for run in [run for run in runs if run in done]:
                runs.remove(run)
                line.send(run.result())
            if mail in done:
                runs.add(asyncio.create_task(bench.report(line.recv())))
                mail, has_asked = asyncio.create_task(readable(line.fileno())), False
            elif not done:
                has_room = bench.may_overlap and len(runs) < _MOST_AT_ONCE
                quiet = quiet + 1 if has_room and _agents_are_asleep() else 0
    except ProviderTrouble as trouble:
        line.send(trouble)
    except ReplayError as error:
        line.send(ReplayError(str(error)))
    finally:
        for task in (mail, *runs):
            task.cancel()
        await asyncio.gather(mail, *runs, return_exceptions=True)
        await bench.close()


def _agents_are_asleep() -> bool:
    return not any(process.busy for process in descendants(os.getpid(), -1))


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        asyncio.run(serve(Connection(int(sys.argv[1]))))
