"""A run's questions while a real model answers them. That time is never held against the agent."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from replay.errors import ReplayError
from replay.playback.questions import Question
from replay.playback.session import Session
from replay.runner.clock import Clock
from replay.runner.fallback.answers import FallbackAnswers
from replay.traffic.cassette import Outcome, Stopped
from replay.traffic.http import Ending, Response

SILENCE = Response(0, ending=Ending.STALL)


class OutWaited(Exception):
    """The agent gave up on a real model's answer. That is kept by now, so another run will get it at once."""


class Waits:
    """Follows one run."""

    def __init__(
        self, answers: FallbackAnswers, session: Session, clock: Clock, stop: Callable[[Stopped], None]
    ) -> None:
        self._answers, self._session = answers, session
        self._clock, self._stop = clock, stop
        self._asking: list[asyncio.Task[Response]] = []
        self._waiting, self._since, self._waited = 0, 0.0, 0.0
        self._was_left = False
        self._trouble: ReplayError | None = None
        self._alarm: asyncio.Future[None] | None = None

    def answer(self, question: Question) -> asyncio.Future[Response]:
        hold = ExitStack()
        hold.enter_context(self._clock.held())
        hold.callback(self._count_wait, -1)
        self._count_wait(+1)
        self._asking.append(asyncio.create_task(self._ask(question, hold)))
        # The server cancels this if the client hangs up, but the answer is paid for and must be kept.
        coming = asyncio.shield(self._asking[-1])
        coming.add_done_callback(self._note_leaving)
        return coming

    def limit(self, seconds: float) -> None:
        """Ends the run as a hang once it has had so many seconds of its own."""
        own = self._clock.now() - self._waited_so_far()
        if own >= seconds:
            self._stop(Stopped.TIMEOUT)
        else:
            self._alarm = self._clock.call_later(max(seconds - own, 0.05), lambda: self.limit(seconds))

    async def finished(self, outcome: Outcome) -> Outcome:
        waited = self._waited_so_far()
        was_left = (self._was_left or self._waiting) and outcome.stopped in (None, Stopped.MISS)
        self._stop = lambda reason: None  # It would end the sandbox's next run.
        await asyncio.gather(*self._asking)
        if self._trouble:
            raise self._trouble
        if was_left and any(each.result() is not SILENCE for each in self._asking):
            raise OutWaited
        stopped = Stopped.MISS if was_left else outcome.stopped
        return replace(outcome, duration=max(0.0, outcome.duration - waited), stopped=stopped)

    def close(self) -> None:
        self._stop = lambda reason: None
        for task in self._asking:
            task.cancel()
        if self._alarm:
            self._alarm.cancel()

    async def _ask(self, question: Question, hold: ExitStack) -> Response:
        with hold:
            try:
                if continuation := await self._answers.ask(question):
                    return self._session.continued(question, continuation)
            except ReplayError as trouble:
                self._trouble = self._trouble or trouble
            self._stop(Stopped.MISS)
            return SILENCE

    def _note_leaving(self, coming: asyncio.Future[Response]) -> None:
        if coming.cancelled():
            self._was_left = True
            self._stop(Stopped.MISS)

    def _count_wait(self, change: int) -> None:
        self._waited, self._since = self._waited_so_far(), self._clock.now()
        self._waiting += change

    def _waited_so_far(self) -> float:
        return self._waited + (self._clock.now() - self._since if self._waiting else 0.0)
