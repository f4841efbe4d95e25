"""Edits that, once they have fired, go on standing in for the model."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from replay.playback.refit import with_fresh_call_ids
from replay.trace.prices import BYTES_PER_TOKEN
from replay.trace.steps import Step
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label, Served
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response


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
        for index in (self._window, self._loop):
            if index is not None and (
                response := standing_response(edit := self._edits[index], asked, request)
            ):
                source = edit.exchange if response.accepted else None
                return response, Served(Label.STUB, source, edit=index, committed=response.accepted)
        return None


def standing_response(edit: Edit, asked: Step, request: Request) -> Response | None:
    """What an edit that fired earlier gives a later model request, if anything."""
    tokens = len(request.body) // BYTES_PER_TOKEN
    if edit.window and tokens > edit.window:
        return asked.decoded.codec.error(asked.request, Failure.overflow(tokens, edit.window))
    if edit.loops and (answer := answering(asked, edit.response).answer):
        return with_fresh_call_ids(answer, Random(asked.number)).body.into(edit.response)
    return None


def answering(step: Step, response: Response) -> Decoded:
    return Decoded(replace(step.decoded.exchange, response=response), step.decoded.codec)
