"""What a worker process does.

It receives a Job, sends lists of News, and gets one RunRequest each time that it asks. It leaves, with all
that it started, when the other end closes.
"""

import asyncio
from functools import partial
from multiprocessing.connection import Connection

from replay.campaign.findings.trails import trail_of
from replay.campaign.findings.trials import trial_of
from replay.campaign.findings.values import Trial
from replay.campaign.messages import Evidence, News, RunReply, RunRequest
from replay.campaign.overlap import Overlap
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.judge.result import Result, effect_json
from replay.playback.questions import AnswerChoice
from replay.runner.clock import Wait
from replay.runner.driver import Driver, Job
from replay.runner.fallback.answers import ProviderTrouble
from replay.runner.streams import readable
from replay.traffic.collector import settle_collector


async def serve(line: Connection) -> None:
    job: Job = line.recv()
    driver, mutator = Driver(job), Mutator(job.baseline.trace)
    settle_collector()
    runs: set[asyncio.Task[RunReply]] = set()
    # Its clean run may overlap a confirmation. If it fails, so will the first mutant, which reports that.
    preparing = [asyncio.create_task(driver.is_fast())] if job.overlap else []
    mail = asyncio.create_task(readable(line.fileno()))
    overlap, has_asked, has_room = Overlap(driver, job), False, False
    told: tuple[Wait, ...] = ()
    news: list[News] = []
    try:
        while True:
            if not has_asked and (not runs or has_room):
                news.append(None)
                has_asked = True
            if news:
                line.send(news)
            patience = overlap.patience(len(runs), has_asked)
            done, _ = await asyncio.wait([mail, *runs], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            news = [run.result() for run in runs if run in done]
            runs -= done
            if mail in done:
                runs.add(asyncio.create_task(_reply(driver, mutator, line.recv())))
                mail, has_asked = asyncio.create_task(readable(line.fileno())), False
            has_room = overlap.has_room(len(runs))
            if (waits := overlap.long_waits()) != told:
                news.append(told := waits)
    except ProviderTrouble as trouble:
        line.send([trouble])
    except ReplayError as error:
        line.send([ReplayError(str(error))])
    finally:
        for task in (*preparing, mail, *runs):
            task.cancel()
        await asyncio.gather(*preparing, mail, *runs, return_exceptions=True)
        await driver.aclose()


async def _reply(driver: Driver, mutator: Mutator, request: RunRequest) -> RunReply:
    try:
        edits = mutator.edits(request.faults, request.seed)
    except ReplayError as refusal:
        return RunReply(request, None, (str(refusal),))
    if request.afresh_from:
        result = await driver.attempt(edits, AnswerChoice(request.seed, request.afresh_from))
    elif seen := request.confirms:
        result = await driver.confirmation(edits, request.seed, request.timeout, partial(_went_like, seen))
    else:
        result = await driver.result(edits, request.seed)
    if result.strayed:
        return RunReply(request, None, driver.notes, stray=result.cassette)
    evidence = None
    if request.confirms:
        evidence = Evidence(trail_of(result), tuple(map(effect_json, result.effects)), result.cassette)
    trial = trial_of(request.number, result)
    was_continued = result.alignment.run.is_continued
    seconds = result.outcome.duration if result.outcome else 0.0
    return RunReply(request, trial, driver.notes, evidence, bool(result.fired), was_continued, seconds)


def _went_like(seen: Trial, result: Result) -> bool:
    again = trial_of(seen.mutant, result)
    return (again.cause, again.shape) == (seen.cause, seen.shape)
