"""A worker process: `python -m replay.campaign.worker FD`.

It receives a Job, and then one RunRequest each time that it sends None. It sends a RunReply for each request,
or a ReplayError that ends the campaign. It leaves, with all that it started, when the other end closes.
"""

import asyncio
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from replay.agent.processes import descendants
from replay.campaign.findings.trails import trail_of
from replay.campaign.findings.trials import trial_of
from replay.campaign.messages import Evidence, RunReply, RunRequest
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.result import effect_json
from replay.playback.questions import AnswerChoice
from replay.runner.driver import Driver, Job
from replay.runner.fallback.answers import ProviderTrouble
from replay.runner.streams import readable

_MOST_AT_ONCE = 8
_LOOK_EVERY = 0.06
_QUIET_LOOKS = 2


async def serve(line: Connection) -> None:
    job: Job = line.recv()
    driver, mutator = Driver(job), Mutator(job.baseline.trace)
    runs: set[asyncio.Task[RunReply]] = set()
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
                runs.add(asyncio.create_task(_reply(driver, mutator, line.recv())))
                mail, has_asked = asyncio.create_task(readable(line.fileno())), False
            elif not done:
                has_room = driver.may_overlap and len(runs) < _MOST_AT_ONCE
                quiet = quiet + 1 if has_room and _agents_are_asleep() else 0
    except ProviderTrouble as trouble:
        line.send(trouble)
    except ReplayError as error:
        line.send(ReplayError(str(error)))
    finally:
        for task in (mail, *runs):
            task.cancel()
        await asyncio.gather(mail, *runs, return_exceptions=True)
        await driver.aclose()


async def _reply(driver: Driver, mutator: Mutator, request: RunRequest) -> RunReply:
    try:
        edits = mutator.edits(request.faults, request.seed)
    except ReplayError as refusal:
        return RunReply(request, None, (str(refusal),))
    if request.afresh_from:
        result = await driver.attempt(edits, AnswerChoice(request.seed, request.afresh_from))
    elif request.confirms:
        result = await driver.plain_result(edits, request.seed, request.timeout)
    else:
        result = await driver.result(edits, request.seed)
    if result.strayed:
        return RunReply(request, None, driver.notes, stray=result.cassette)
    evidence = None
    if request.confirms:
        evidence = Evidence(trail_of(result), tuple(map(effect_json, result.effects)), result.cassette)
    trial = trial_of(request.number, result)
    return RunReply(
        request, trial, driver.notes, evidence, bool(result.fired), result.alignment.run.is_continued
    )


def _agents_are_asleep() -> bool:
    return not any(process.busy for process in descendants(os.getpid(), -1))


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        asyncio.run(serve(Connection(int(sys.argv[1]))))
