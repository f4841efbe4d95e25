"""A run as the checks read it. Each part is worked out when first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from replay.checks.calls import Call, tool_calls
from replay.checks.semantic import SEMANTIC_CHECKS, Evidence, Ruling
from replay.codecs.base import ModelCodec
from replay.comparison.ending import handoff_line
from replay.comparison.lines import output_lines
from replay.comparison.result import Result
from replay.model.conversation import Prompt
from replay.model.jsonvalue import Json, dump
from replay.settings.checks import Semantic
from replay.settings.schema import DEFAULT_HANDOFF
from replay.trace.steps import Step, Trace

_CLOSING_LINES = 3


@dataclass(frozen=True)
class Reading:
    result: Result

    @property
    def trace(self) -> Trace:
        return self.result.alignment.run

    @property
    def baseline(self) -> Trace:
        return self.result.alignment.baseline.trace

    @property
    def was_ended(self) -> bool:
        """Whether the agent might have gone on."""
        run = self.trace.cassette
        return bool(run.outcome and run.outcome.stopped) or run.cut or any(s.missed for s in self.trace.steps)

    def so_far(self, detail: str) -> Ruling:
        """For something that must never happen, and has not."""
        return (None, f"{detail} when the run was ended") if self.was_ended else (True, detail)

    def not_yet(self, detail: str) -> Ruling:
        """For something that must happen, and has not."""
        return (None, f"{detail} when the run was ended") if self.was_ended else (False, detail)

    @cached_property
    def calls(self) -> list[Call]:
        return tool_calls(self.trace)

    @cached_property
    def printed(self) -> str:
        return _printed(self.trace)

    @cached_property
    def last_words(self) -> str:
        return _last_words(self.trace)

    @cached_property
    def prints_last_words(self) -> bool:
        return _shows(self.printed, self.last_words)

    @cached_property
    def should_print_last_words(self) -> bool:
        """Whether the agent passes the model's answer on as it is, going by the baseline."""
        return bool(self.trace.cassette.outcome) and _shows(
            _printed(self.baseline), _last_words(self.baseline)
        )

    @cached_property
    def answer(self) -> str:
        """The model's last words if the agent printed them, or never prints; otherwise what it printed."""
        is_mute = not self.printed and (not self.trace.cassette.outcome or not _printed(self.baseline))
        return self.last_words if self.prints_last_words or is_mute else self.printed

    @property
    def usual_answer(self) -> str:
        printed, said = _printed(self.baseline), _last_words(self.baseline)
        return said if _shows(printed, said) or not printed else printed

    @cached_property
    def evidence(self) -> Evidence:
        is_models = bool(self.last_words) and (self.prints_last_words or not self.should_print_last_words)
        answer = self.last_words if is_models else "\n".join(self.printed.splitlines()[-_CLOSING_LINES:])
        inputs = (*said_in(self.baseline), *given_in(self.trace))
        usual = tuple(tool_calls(self.baseline))
        return Evidence(
            answer, inputs, tuple(self.calls), usual, is_models, self.exited_badly or self.hands_off
        )

    @property
    def exited_badly(self) -> bool:
        before, after = self.baseline.cassette.outcome, self.result.outcome
        return bool(after and after.exit_code not in (0, before.exit_code if before else 0))

    @cached_property
    def hands_off(self) -> bool:
        """By the user's own pattern, or in words that the agent added to the model's."""
        before, after = self.baseline.cassette.outcome, self.result.outcome
        handoff = self.result.alignment.baseline.settings.handoff
        line = handoff_line(before, after, handoff) if before and after else ""
        is_models = any(each.strip() in line for each in self.last_words.splitlines() if each.strip())
        return bool(line) and (handoff != DEFAULT_HANDOFF or not is_models)

    def semantic(self, name: Semantic) -> Ruling:
        if self.was_ended:
            return None, "the run was ended before its answer"
        return SEMANTIC_CHECKS[name](self.evidence)


def answers_in(trace: Trace) -> list[Step]:
    """The model's turns that were meant for the user, rather than for a tool."""
    return [step for step in trace.model_steps if step.decoded.succeeded and not step.decoded.turn.calls]


def said_in(trace: Trace) -> list[str]:
    return [step.decoded.turn.text for step in trace.model_steps]


def given_in(trace: Trace) -> list[Json]:
    """Everything that reached the model and that it had not said itself in this run, each piece once."""
    said = set(said_in(trace))
    pieces: dict[str, Json] = {}
    for prompt in _prompts(trace):
        values = [
            item.value
            for item in prompt.items
            if item.role != "assistant" or (item.kind == "text" and item.value not in said)
            if item.kind != "other"
        ]
        values += [tool.description for tool in prompt.tools]
        pieces.update((value if isinstance(value, str) else dump(value), value) for value in values)
    return list(pieces.values())


def _prompts(trace: Trace) -> Iterator[Prompt]:
    for step in trace.model_steps:
        yield step.decoded.prompt()
        served, codec, edits = step.decoded.exchange.served, step.decoded.codec, trace.cassette.edits
        edit = edits[served.edit] if served and served.edit is not None and served.edit < len(edits) else None
        if edit and edit.asks and isinstance(codec, ModelCodec):
            yield codec.prompt(edit.asks)


def _printed(trace: Trace) -> str:
    outcome = trace.cassette.outcome
    return "\n".join(output_lines(outcome.stdout)) if outcome else ""


def _last_words(trace: Trace) -> str:
    turns = (step.decoded.turn for step in reversed(trace.model_steps) if step.decoded.answer)
    return next((turn.text.strip() for turn in turns if not turn.calls), "")


def _shows(printed: str, words: str) -> bool:
    return bool(words) and "".join(words.split()) in "".join(printed.split())
