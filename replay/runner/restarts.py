"""A run in which the agent is started more than once, in one world."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from replay.playback.session import Session
from replay.traffic.cassette import Outcome

_MOST_RESTARTS = 5


async def through_restarts(session: Session, start: Callable[[bool], Awaitable[Outcome]]) -> Outcome:
    """`start` runs the agent once, and is told whether to keep the world of the last start."""
    outcome = await start(False)
    while session.is_due_to_restart and not outcome.stopped and len(outcome.restarts) < _MOST_RESTARTS:
        session.restart()
        outcome = replace(outcome, restarts=(*outcome.restarts, session.log.count))
        outcome = _joined(outcome, await start(True))
    return outcome


def _joined(first: Outcome, second: Outcome) -> Outcome:
    return replace(
        second,
        stdout=_whole_lines(first.stdout) + second.stdout,
        stderr=_whole_lines(first.stderr) + second.stderr,
        duration=first.duration + second.duration,
        blocked=tuple(dict.fromkeys(first.blocked + second.blocked)),
        restarts=first.restarts,
    )


def _whole_lines(output: bytes) -> bytes:
    return output + b"\n" * (output[-1:] not in (b"", b"\n"))
