"""The parts of a trace."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from replay.trace.approvals import Approvals
from replay.trace.attempts import attempts_in
from replay.trace.idempotency import idempotency_key
from replay.trace.inbound import in_background, output_of
from replay.trace.lines import output_lines
from replay.trace.nature import FORBIDDEN, Classed, Nature
from replay.trace.prices import Bill, Model
from replay.trace.selector import naming
from replay.trace.ties import Tie
from replay.trace.writes import done_once
from replay.traffic.assumption import Assumption
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.conversation import ToolCall, ToolDeclaration, Usage
from replay.traffic.edit import Edit
from replay.traffic.exchange import Label, Served
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json


@dataclass(frozen=True)
class Step:
    """One exchange, and its part in the run."""

    number: int
    decoded: Decoded
    classed: Classed
    tool: str = ""
    name: str = ""
    """The target that names this step alone: `model:2`, `tool:get_order`, or its number."""
    branch: str = ""
    """The sub-process or the side conversation that it belongs to."""
    operation: str = ""
    """What it asks of an address that serves many operations, such as AWS's `UpdateItem`."""
    kind: tuple[str, ...] = ()
    """Equal for the calls of one tool, or of one operation at one endpoint."""
    apparent: Classed | None = None
    """Its class by its request alone."""
    evident: Classed | None = None
    """Its class by its request, its tool and the recorded replies, which is all but the settings."""

    @property
    def nature(self) -> Nature:
        return self.classed.nature

    @property
    def request(self) -> Request:
        return self.decoded.request

    @property
    def title(self) -> str:
        if self.nature is Nature.MODEL:
            return self.name.replace("model:", "model call ")
        return f"tool {self.tool}" if self.call else f"{self.request.method} {self.request.path}"

    @cached_property
    def call(self) -> ToolCall | None:
        codec = self.decoded.codec
        return codec.call(self.request) if isinstance(codec, ToolCodec) else None

    @cached_property
    def payload(self) -> Json:
        codec = self.decoded.codec
        return codec.payload(self.request) if isinstance(codec, ToolCodec) else None

    @property
    def arguments(self) -> Json:
        return self.call.arguments if self.call else self.payload

    @property
    def served(self) -> Served | None:
        return self.decoded.exchange.served

    @property
    def label(self) -> Label | None:
        return self.served.label if self.served else None

    @property
    def committed(self) -> bool:
        return self.served.committed if self.served else not self.decoded.refused

    @property
    def was_edited(self) -> bool:
        return self.served is not None and self.served.edit is not None

    @property
    def missed(self) -> bool:
        return self.label is Label.MISS


@dataclass(frozen=True)
class Effect:
    """An attempt to change the world."""

    number: int
    """Its exchange or, if it was only observed, the model request that carried its result."""
    tool: str
    method: str
    url: str
    body: Json
    committed: bool
    classed: Classed
    step: Step | None = None
    result: Json = None
    """What the model was told, if it was only observed."""
    branch: str = ""

    @property
    def nature(self) -> Nature:
        return Nature.EFFECT

    @property
    def operation(self) -> str:
        return self.step.operation if self.step else ""

    @property
    def is_forbidden(self) -> bool:
        return self.classed == FORBIDDEN

    @property
    def observed(self) -> bool:
        """Known only from the conversation: the tool ran inside the agent, out of Replay's reach."""
        return self.step is None

    @property
    def title(self) -> str:
        return self.step.title if self.step else f"tool {self.tool}"

    @property
    def request(self) -> Request | None:
        return self.step.request if self.step else None

    @property
    def is_guess(self) -> bool:
        """Whether it may as well be a read. `selector` under `effects.reads` or `writes` settles that."""
        return self.classed.is_guess

    @property
    def is_idempotent(self) -> bool:
        """Whether an identical repeat changes nothing."""
        return self.classed.is_idempotent or self.method in ("PUT", "DELETE")

    @property
    def selector(self) -> str:
        """How the settings name this call, without the ids in its path."""
        if not self.step or self.step.call:
            return naming(self.tool)
        method, path = endpoint(self.step.request)
        return naming(self.operation) if self.operation else f"{method} *{path}"

    @property
    def idempotency_key(self) -> str:
        return idempotency_key(self.request, self.body, self.classed.key_name)


@dataclass(frozen=True)
class ToolUse:
    """How one of the model's tools is seen."""

    name: str
    intercepted: bool
    classed: Classed
    """That of a call that writes, if any does. Each call has its own: `Step.classed`, `Tie.classed`."""


@dataclass(frozen=True)
class Trace:
    cassette: Cassette
    steps: tuple[Step, ...]
    ties: tuple[Tie, ...]
    tools: dict[str, ToolUse]
    effects: tuple[Effect, ...]
    """Every attempt to write."""
    baseline: "Trace | None" = None
    declared: dict[str, ToolDeclaration] = field(default_factory=dict)
    """The tools that a server listed, or that a model was offered when it called one."""

    def step(self, number: int) -> Step:
        return self.steps[number - 1]

    @cached_property
    def writes(self) -> tuple[Effect, ...]:
        """The effects that took place. A repeat that changed nothing is none."""
        return done_once(self.effects)

    @cached_property
    def attempts(self) -> list[list[Step]]:
        return attempts_in(self.compared_steps)

    @property
    def retries(self) -> int:
        return sum(len(each) - 1 for each in self.attempts)

    @cached_property
    def answer(self) -> "Answer":
        return Answer(self)

    @cached_property
    def approvals(self) -> Approvals:
        return Approvals(self.cassette.outcome, (step.decoded.turn.text for step in self.model_steps))

    @cached_property
    def bill(self) -> Bill:
        """A request that failed outright costs nothing, and an edited answer what the recorded one did."""
        items = []
        recorded = {each.number: each for each in self.baseline.model_steps} if self.baseline else {}
        for step in self.model_steps:
            served, source = step.served, step
            if served and served.label is not Label.CONTINUED and step.was_edited:
                source = recorded.get(served.source or 0, step)
            usage = source.decoded.turn.usage
            if not step.decoded.refused and (step.decoded.succeeded or usage != Usage()):
                # A run that has Replay as its base URL names no provider, and its recording does.
                kept = recorded.get(served.source or 0, step) if served else step
                asked = kept if kept.decoded.model == step.decoded.model else step
                items.append((Model.of(asked.decoded), usage))
        return Bill(tuple(items))

    @cached_property
    def fired(self) -> tuple[Edit, ...]:
        """The edits that the agent met."""
        run = self.cassette
        met = {exchange.served.edit for exchange in (*run.exchanges, *run.inbound) if exchange.served}
        return tuple(edit for index, edit in enumerate(run.edits) if index in met or edit.stdin is not None)

    @property
    def origin_of_damage(self) -> str:
        """Where the last that the agent met came from."""
        last = next((step for step in reversed(self.steps) if step.was_edited), None)
        return "input" if last is None else "model" if last.nature is Nature.MODEL else "tool"

    @cached_property
    def was_ended(self) -> bool:
        """Whether the agent might have gone on."""
        run = self.cassette
        return bool(run.outcome and run.outcome.stopped) or run.cut or any(step.missed for step in self.steps)

    @property
    def was_restarted(self) -> bool:
        return bool(self.cassette.outcome and self.cassette.outcome.restarts)

    @cached_property
    def is_continued(self) -> bool:
        """Whether a real model answered beyond the recording."""
        return any(step.label is Label.CONTINUED for step in self.steps)

    @cached_property
    def assumptions(self) -> dict[int, Assumption]:
        """The stand-in's, by the step that it answered."""
        return {s.number: s.served.assumed for s in self.model_steps if s.served and s.served.assumed}

    @cached_property
    def is_conversation(self) -> bool:
        """Whether the model is asked to go on from its own earlier turns."""
        return any(step.decoded.prompt().goes_on for step in reversed(self.model_steps))

    @cached_property
    def compared_steps(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.nature is not Nature.TELEMETRY)

    @cached_property
    def inside_tools(self) -> frozenset[int]:
        """The steps that began while a wrapped function ran. At replay it does not, so none is required."""
        inside, until = set(), 0.0
        for step in sorted(self.steps, key=lambda step: step.decoded.exchange.started):
            codec, exchange = step.decoded.codec, step.decoded.exchange
            if isinstance(codec, ToolCodec) and codec.hides_traffic and not exchange.served:
                until = max(until, exchange.ended)
            elif exchange.started < until:
                inside.add(step.number)
        return frozenset(inside)

    @cached_property
    def model_steps(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.nature is Nature.MODEL)

    @cached_property
    def kinds(self) -> dict[tuple[str, ...], dict[Classed | None, Step]]:
        """The first tool request of each kind and apparent class."""
        kinds: dict[tuple[str, ...], dict[Classed | None, Step]] = {}
        for step in self.steps:
            if step.nature is not Nature.MODEL:
                kinds.setdefault(step.kind, {}).setdefault(step.apparent, step)
        return kinds


def endpoint(request: Request) -> tuple[str, str]:
    """Method and path, with the segments that look like ids left out."""
    return request.method, re.sub(r"(?<=/)(?!v\d+(/|$))[^/\d]*\d[^/]*", "*", request.path)


class Answer:
    """What a run told its user."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    @cached_property
    def lines(self) -> list[str]:
        return output_lines(output_of(self._trace.cassette))

    @property
    def printed(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def steps(self) -> list[Step]:
        """The model calls, but for those that a service makes in the background, for no client."""
        trace = self._trace
        if not trace.cassette.inbound:
            return list(trace.model_steps)
        if trace.baseline and trace.cassette.is_run:
            apart = trace.baseline.answer.background
            return [step for step in trace.model_steps if not (step.served and step.served.source in apart)]
        return [step for step in trace.model_steps if step.number not in self.background]

    @cached_property
    def background(self) -> frozenset[int]:
        spoken = (step for step in self._trace.model_steps if not step.decoded.turn.calls)
        return in_background(self._trace.cassette, [(step.number, step.decoded.turn.text) for step in spoken])

    @cached_property
    def turns(self) -> list[Step]:
        """The model's sound turns that were meant for the user, rather than for a tool."""
        return [s for s in self.steps if s.decoded.succeeded and not s.decoded.turn.calls]

    @cached_property
    def last_words(self) -> str:
        """The model's, even from a turn that was cut."""
        turns = (step.decoded.turn for step in reversed(self.steps) if step.decoded.answer)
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
