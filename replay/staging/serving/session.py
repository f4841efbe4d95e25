"""A session on a shared server: faults come and go, answers may be paced, and a miss ends nothing."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from zlib import crc32

from replay.cassette.redact.redactor import Redactor
from replay.judge.change import difference_text
from replay.playback.canonical import Canonical
from replay.playback.log import ExchangeLog
from replay.playback.questions import Use
from replay.playback.reply import Reply
from replay.playback.session import Session
from replay.staging.serving.recordings import Recording
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label, Served
from replay.traffic.failure import Failure
from replay.traffic.http import Ending, Response
from replay.traffic.text import one_line

_MOST_DIFFERENCES = 3
_KEPT_OF_A_CROWD = 100


class ServedSession(Session):
    """With no name it is for all unnamed clients, and its memory does not grow with their requests."""

    def __init__(
        self, recording: Recording, name: str, created: float, redactor: Redactor, paced: bool
    ) -> None:
        # The stand-in follows one client's conversation.
        choice = recording.choice if name else replace(recording.choice, stand_in=Use.NEVER)
        super().__init__(recording.baseline, (), created, redactor, choice, recording.sources)
        self.served = Served(Label.STUB)
        """How the latest request was answered."""
        self._recording, self._name, self._paced = recording, name, paced
        self._groups: dict[Hashable, range] = {}
        self._allowed: tuple[Hashable, ...] = ()
        self._forms: list[Canonical] = []
        """Held for the judge, since a busy server forgets the others before the run ends."""
        if not name:
            self.log = ExchangeLog(_KEPT_OF_A_CROWD)

    def allow[K: Hashable](self, groups: Mapping[K, Sequence[Edit]]) -> None:
        """Only these edits may fire from now on. A group keeps its counts for the length of the run."""
        if tuple(groups) == self._allowed:
            return
        self._allowed = tuple(groups)
        for key, edits in groups.items():
            if key not in self._groups:
                self._groups[key] = self.in_force.add(self._as_own(edits))
        self.in_force.allow([index for key in groups for index in self._groups[key]])

    def origin(self, index: int) -> tuple[Hashable, int]:
        """The group of an edit, and its position there."""
        return next((key, index - span.start) for key, span in self._groups.items() if index in span)

    def is_repeatable(self, reply: Reply) -> bool:
        """Whether any run that has sent the same gets this reply, on any day and with no wait."""
        served, response = self.served, reply.response
        return (
            served.label is Label.EXACT
            and served.source is not None
            and reply == Reply(self.baseline.trace.step(served.source).decoded.response, reply.number)
            and response.accepted
            and response.ending is Ending.COMPLETE
            and not (response.delay or any(chunk.delay for chunk in response.chunks))
            and not self.depends_on_clock
        )

    def _as_own(self, edits: Sequence[Edit]) -> list[Edit]:
        rules = max((edit.rule + 1 for edit in self.edits), default=0)
        # With one seed, a fault that fires by chance would strike every run alike.
        own = crc32(self._name.encode("utf-8", "replace"))
        return [replace(edit, rule=edit.rule + rules, seed=edit.seed ^ own) for edit in edits]

    def answer(self, asked: Step, now: float) -> tuple[Response, Served]:
        if not self._name:
            # The ids that one client made up must neither bind nor reach another.
            self.forget_values(now)
        response, served = super().answer(asked, now)
        self.served = served
        if self._name and asked.nature is not Nature.TELEMETRY:
            self._forms.append(self.baseline.form_of(asked))
        if served.label is Label.MISS:
            failure = Failure(400, message=self._explain_miss(asked, served))
            return asked.decoded.codec.error(asked.request, failure), served
        return (_as_recorded(response) if self._paced else response), served

    def _explain_miss(self, asked: Step, served: Served) -> str:
        message = (
            f"Replay has no recorded response for {asked.request.method} {one_line(asked.request.path)}."
        )
        if served.source is None:
            return f"{message} Nothing in {self._recording.name} is like it."
        nearest = f"exchange {served.source} ({self.baseline.trace.step(served.source).title})"
        shown = "; ".join(
            one_line(difference_text(each), 300) for each in served.differences[:_MOST_DIFFERENCES]
        )
        where = shown and f", which differs at {shown}"
        return f"{message} The nearest is {nearest} of {self._recording.name}{where}."


def _as_recorded(response: Response) -> Response:
    """With the recorded waits added to those of a fault."""
    chunks, latest = [], response.at
    for chunk in response.chunks:
        chunks.append(replace(chunk, delay=chunk.delay + max(0.0, chunk.at - latest)))
        latest = max(latest, chunk.at)
    return replace(response, delay=response.delay + response.at, chunks=tuple(chunks))
