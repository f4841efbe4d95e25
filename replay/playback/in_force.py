"""The edits of one run: which of them may fire, and which have."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from random import Random

from replay.faults.mutation.trigger import Trigger
from replay.playback.refit import with_fresh_ids
from replay.trace.prices import BYTES_PER_TOKEN
from replay.trace.steps import Step
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label, Served
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response


class EditsInForce:
    """An edit is known by its index in `edits`, which only ever grows."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self.edits: tuple[Edit, ...] = ()
        self.latest: int | None = None
        """The edit that fired last."""
        self._fired: set[int] = set()
        self.allow(self.add(edits))

    def add(self, edits: Sequence[Edit]) -> range:
        """Their indexes. None fires until it is allowed, and only the first edits added set the stages."""
        first = len(self.edits)
        if not first:
            self._trigger = Trigger(edit for edit in edits if not edit.is_of_input)
        self.edits += tuple(edits)
        return range(first, len(self.edits))

    def allow(self, indexes: Sequence[int]) -> None:
        """Only these fire from now on. Every edit keeps its counts."""
        self._at: dict[int, list[int]] = defaultdict(list)
        for index in indexes:
            if not self.edits[index].is_of_input:
                self._at[self.edits[index].exchange].append(index)
        self._window: int | None = None
        self._loop: int | None = None
        for index in sorted(self._fired.intersection(indexes)):
            self.fired(index)

    @property
    def met(self) -> list[Edit]:
        """Those that have fired. One of the input does so as the run starts."""
        return [edit for at, edit in enumerate(self.edits) if at in self._fired or edit.stdin is not None]

    def aimed_at(self, exchange: int) -> list[int]:
        return self._at.get(exchange, [])

    def due(self, indexes: Sequence[int], exchange: Hashable, now: float) -> int | None:
        """Counts one request for the exchange, and gives the first of these edits whose turn it is."""
        chosen = self._trigger.choose([self.edits[index] for index in indexes], exchange, now)
        return None if chosen is None else indexes[chosen]

    def fired(self, index: int) -> None:
        self._fired.add(index)
        self.latest = index
        self._window = index if self.edits[index].window else self._window
        self._loop = index if self.edits[index].loops else self._loop

    def standing_answer(self, asked: Step, request: Request) -> tuple[Response, Served] | None:
        """From an edit that goes on standing in for the model. `request` is what the model would be sent."""
        for index in (self._window, self._loop):
            if index is not None and (response := standing_response(self.edits[index], asked, request)):
                source = self.edits[index].exchange if response.accepted else None
                return response, Served(Label.STUB, source, edit=index, committed=response.accepted)
        return None


def standing_response(edit: Edit, asked: Step, request: Request) -> Response | None:
    """What an edit that fired earlier gives a later model request, if anything."""
    tokens = len(request.body) // BYTES_PER_TOKEN
    if edit.window and tokens > edit.window:
        return asked.decoded.codec.error(asked.request, Failure.overflow(tokens, edit.window))
    if edit.loops and (answer := answering(asked, edit.response).answer):
        return with_fresh_ids(answer, Random(asked.number)).body.into(edit.response)
    return None


def answering(step: Step, response: Response) -> Decoded:
    return Decoded(replace(step.decoded.exchange, response=response), step.decoded.codec)
