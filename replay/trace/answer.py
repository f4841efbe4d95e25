"""What a run told its user."""

from functools import cached_property
from typing import TYPE_CHECKING

from replay.trace.lines import output_lines

if TYPE_CHECKING:
    from replay.trace.steps import Step, Trace


class Answer:
    def __init__(self, trace: "Trace") -> None:
        self._trace = trace

    @cached_property
    def lines(self) -> list[str]:
        outcome = self._trace.cassette.outcome
        return output_lines(outcome.stdout) if outcome else []

    @property
    def printed(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def turns(self) -> list["Step"]:
        """The model's sound turns that were meant for the user, rather than for a tool."""
        return [s for s in self._trace.model_steps if s.decoded.succeeded and not s.decoded.turn.calls]

    @cached_property
    def last_words(self) -> str:
        """The model's, even from a turn that was cut."""
        turns = (step.decoded.turn for step in reversed(self._trace.model_steps) if step.decoded.answer)
        return next((turn.text.strip() for turn in turns if not turn.calls), "")

    @cached_property
    def prints_last_words(self) -> bool:
        return bool(self.last_words) and "".join(self.last_words.split()) in "".join(self.printed.split())

    @property
    def text(self) -> str:
        """The model's last words if the agent printed them, or never prints; otherwise what it printed."""
        usual = (self._trace.baseline or self._trace).answer
        is_mute = not self.lines and not (self._trace.cassette.outcome and usual.lines)
        return self.last_words if self.prints_last_words or is_mute else self.printed
