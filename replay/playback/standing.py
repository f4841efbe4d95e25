"""Edits that, once they have fired, go on standing in for the model."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from replay.codecs.decoded import Decoded
from replay.model.edit import Edit
from replay.model.exchange import Label, Served
from replay.model.failure import Failure
from replay.model.http import Request, Response
from replay.playback.refit import with_fresh_call_ids
from replay.trace.prices import BYTES_PER_TOKEN
from replay.trace.steps import Step


class Standing:
    """Follows one run."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = edits
        self._window: int | None = None
        self._loop: int | None = None

    def fired(self, index: int) -> None:
        self._window = index if self._edits[index].window else self._window
        self._loop = index if self._edits[index].loops else self._loop

    def answer(self, asked: Step, request: Request) -> tuple[Response, Served] | None:
        """`request` is what the model would be sent."""
        tokens = len(request.body) // BYTES_PER_TOKEN
        if self._window is not None and tokens > (window := self._edits[self._window].window or 0):
            response = asked.decoded.codec.error(asked.request, Failure.overflow(tokens, window))
            return response, Served(Label.STUB, edit=self._window)
        if self._loop is not None:
            edit = self._edits[self._loop]
            if answer := answering(asked, edit.response).answer:
                response = with_fresh_call_ids(answer, Random(asked.number)).body.into(edit.response)
                return response, Served(Label.STUB, edit.exchange, edit=self._loop, committed=True)
        return None


def answering(step: Step, response: Response) -> Decoded:
    return Decoded(replace(step.decoded.exchange, response=response), step.decoded.codec)
