"""The parts of a trace."""

import re
from dataclasses import dataclass
from functools import cached_property

from replay.codecs.base import ToolCodec
from replay.codecs.decoded import Decoded
from replay.model.cassette import Cassette
from replay.model.conversation import ToolCall
from replay.model.exchange import Label
from replay.model.http import Request
from replay.model.jsonvalue import Json, dump, leaves
from replay.trace.nature import Classed, Nature
from replay.trace.ties import Tie

IDEMPOTENCY_NAME = re.compile(
    r"(x[-_])?(idempoten(cy|ce|t)[-_]?(key|token|id)|client[-_]?(request[-_]?)?token|paypal-request-id)",
    re.IGNORECASE,
)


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
    def committed(self) -> bool:
        served = self.decoded.exchange.served
        return served.committed if served else not self.decoded.refused

    @property
    def was_edited(self) -> bool:
        served = self.decoded.exchange.served
        return served is not None and served.edit is not None

    @property
    def missed(self) -> bool:
        served = self.decoded.exchange.served
        return served is not None and served.label is Label.MISS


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
            return self.tool
        method, path = endpoint(self.step.request)
        return f"{method} *{path}"

    @property
    def idempotency_key(self) -> str:
        for name, text in self.request.headers if self.request else ():
            if IDEMPOTENCY_NAME.fullmatch(name):
                return text
        fields = ((str(path[-1]), value) for path, value in leaves(self.body) if path and value)
        return next((dump(value) for name, value in fields if IDEMPOTENCY_NAME.fullmatch(name)), "")


@dataclass(frozen=True)
class ToolUse:
    """How one of the model's tools is seen."""

    name: str
    intercepted: bool
    classed: Classed


@dataclass(frozen=True)
class Trace:
    cassette: Cassette
    steps: tuple[Step, ...]
    ties: tuple[Tie, ...]
    tools: dict[str, ToolUse]
    effects: tuple[Effect, ...]

    def step(self, number: int) -> Step:
        return self.steps[number - 1]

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
    def endpoints(self) -> dict[tuple[str, str], Step]:
        """The first plain HTTP step for each method and path."""
        plain = (step for step in reversed(self.steps) if step.nature is not Nature.MODEL and not step.call)
        return {endpoint(step.request): step for step in plain}


def endpoint(request: Request) -> tuple[str, str]:
    """Method and path, with the segments that look like ids left out."""
    return request.method, re.sub(r"(?<=/)(?!v\d+(/|$))[^/\d]*\d[^/]*", "*", request.path)
