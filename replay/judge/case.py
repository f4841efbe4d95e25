"""A run beside its baseline, as the rules read it. Each part is worked out when first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from replay.judge.alignment import Alignment
from replay.judge.checks.semantic import SEMANTIC_CHECKS, Evidence, Ruling
from replay.judge.ending import Crash, crash_of
from replay.judge.output import Output, compared_output
from replay.judge.responses import compared_responses, crash_in
from replay.settings.checks import Semantic
from replay.trace.calls import Call, tool_calls
from replay.trace.steps import Trace
from replay.traffic.cassette import Outcome
from replay.traffic.codecs.base import ModelCodec
from replay.traffic.conversation import Prompt
from replay.traffic.jsonvalue import Json, dump

_CLOSING_LINES = 3


@dataclass(frozen=True)
class Case:
    alignment: Alignment

    @property
    def trace(self) -> Trace:
        return self.alignment.run

    @property
    def baseline(self) -> Trace:
        return self.alignment.baseline.trace

    @property
    def outcome(self) -> Outcome:
        return self.trace.cassette.outcome or Outcome(0)

    def so_far(self, detail: str) -> Ruling:
        """For something that must never happen, and has not."""
        return (None, f"{detail} when the run was ended") if self.trace.was_ended else (True, detail)

    def not_yet(self, detail: str) -> Ruling:
        """For something that must happen, and has not."""
        return (None, f"{detail} when the run was ended") if self.trace.was_ended else (False, detail)

    @cached_property
    def calls(self) -> list[Call]:
        return tool_calls(self.trace)

    @cached_property
    def output(self) -> Output:
        return (compared_responses if self.is_service else compared_output)(self.alignment)

    @property
    def is_service(self) -> bool:
        return bool(self.baseline.cassette.inbound and (self.trace.cassette.inbound or self.exited_badly))

    @property
    def crash(self) -> Crash | None:
        return crash_of(self.outcome) or (crash_in(self.alignment) if self.is_service else None)

    @property
    def should_print_last_words(self) -> bool:
        """Whether the agent passes the model's answer on as it is, going by the baseline."""
        return bool(self.trace.cassette.outcome) and self.baseline.answer.prints_last_words

    @cached_property
    def evidence(self) -> Evidence:
        answer = self.trace.answer
        is_models = bool(answer.last_words) and (answer.prints_last_words or not self.should_print_last_words)
        text = answer.last_words if is_models else "\n".join(answer.lines[-_CLOSING_LINES:])
        inputs = (*said_in(self.baseline), *given_in(self.trace))
        usual = tuple(tool_calls(self.baseline))
        return Evidence(
            text, inputs, tuple(self.calls), usual, is_models, self.exited_badly or self.hands_off
        )

    @property
    def exited_badly(self) -> bool:
        usual = self.baseline.cassette.outcome
        return self.outcome.exit_code not in (0, usual.exit_code if usual else 0)

    @property
    def hands_off(self) -> bool:
        """By the user's own pattern, or in words that the agent added to the model's."""
        line, said = self.output.admission, self.trace.answer.last_words.splitlines()
        is_models = any(each.strip() in line for each in said if each.strip())
        return bool(line) and (bool(self.alignment.baseline.settings.handoff) or not is_models)

    def semantic(self, name: Semantic) -> Ruling:
        if self.trace.was_ended:
            return None, "the run was ended before its answer"
        if self.trace.assumptions:
            return None, "the stand-in gave the answer"
        return SEMANTIC_CHECKS[name](self.evidence)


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
        served, codec, edits = step.served, step.decoded.codec, trace.cassette.edits
        edit = edits[served.edit] if served and served.edit is not None and served.edit < len(edits) else None
        if edit and edit.asks and isinstance(codec, ModelCodec):
            yield codec.prompt(edit.asks)
