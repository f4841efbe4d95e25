"""An exchange, as a fault sees it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from replay.trace.approvals import Approval
from replay.trace.inbound import Visit
from replay.trace.nature import Nature
from replay.trace.prices import Model
from replay.trace.steps import Step, endpoint
from replay.traffic.codecs.answer import Answer
from replay.traffic.codecs.base import ModelCodec, ToolCodec
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.codecs.errors.recorded import error_like, is_pattern
from replay.traffic.codecs.errors.services import plain_error
from replay.traffic.conversation import Item, Role, ToolDeclaration
from replay.traffic.edit import Edit
from replay.traffic.failure import Failure
from replay.traffic.http import Response
from replay.traffic.jsonvalue import Json, Path, dump, get, leaves, with_value
from replay.traffic.wire.body import Body

_MOST_SIBLINGS = 16


class NotApplicable(Exception):
    """The fault has nothing to work on here. The message says why, as in "it is not streamed"."""


@dataclass(frozen=True)
class Surroundings:
    """What the rest of the run tells about a site. On real traffic, only what has come so far."""

    writing_tools: frozenset[str] = frozenset()
    written_values: frozenset[str] = frozenset()
    """The arguments of the run's effects, each as JSON text."""
    asking_steps: frozenset[int] | None = None
    """The model calls that lead to a write, if that is known better than by the tools that they call."""
    final_answer: str = ""
    final_step: int = 0
    model: Model = field(default_factory=Model)
    """The model that the run mostly talks to."""
    stdin: bytes = b""
    approvals: tuple[Approval, ...] = ()
    visits: tuple[Visit, ...] = ()
    """For a service, the inbound requests that a replay sends."""
    steps_by_tool: dict[str, list[Step]] = field(default_factory=dict)
    first_step: int = 0
    first_effect: int = 0
    fanned_out: frozenset[int] = frozenset()
    """The steps that are one leg of several: a branch, or one of a model's parallel calls."""
    tokens_before: dict[int, int] = field(default_factory=dict)
    """For each model step, the tokens that the run had used by then."""
    errors_by_host: dict[str, dict[int, Response]] = field(default_factory=dict)
    """The first error of each status that a tool's host gave."""

    @classmethod
    def of(cls, steps: Sequence[Step], written: Sequence[tuple[int, Json]]) -> "Surroundings":
        """What any stretch of traffic shows. `written` has the step and the arguments of each effect."""
        by_tool: dict[str, list[Step]] = {}
        errors: dict[str, dict[int, Response]] = {}
        tokens_before, tokens = {}, 0
        for step in steps:
            by_tool.setdefault(step.tool, []).append(step)
            if step.nature is Nature.MODEL:
                tokens_before[step.number], usage = tokens, step.decoded.turn.usage
                tokens += usage.input_tokens + usage.output_tokens
            elif is_pattern(response := step.decoded.response) and _has_plain_errors(step.decoded):
                errors.setdefault(step.request.address.netloc, {}).setdefault(response.status, response)
        values = (value for _, arguments in written for _, value in leaves(arguments))
        whole = (int(each) if isinstance(each, float) and each.is_integer() else each for each in values)
        return cls(
            written_values=frozenset(map(dump, whole)),
            steps_by_tool=by_tool,
            first_effect=written[0][0] if written else 0,
            tokens_before=tokens_before,
            errors_by_host=errors,
        )


def _has_plain_errors(decoded: Decoded) -> bool:
    """Whether its codec knows no shape for the errors of this service."""
    failure = Failure(500)
    return not decoded.is_model and decoded.codec.error(decoded.request, failure) == plain_error(failure)


@dataclass(frozen=True)
class Site:
    """Properties raise NotApplicable where the exchange has no such part."""

    step: Step
    around: Surroundings = field(default_factory=Surroundings)

    @property
    def decoded(self) -> Decoded:
        return self.step.decoded

    @property
    def response(self) -> Response:
        return self.decoded.response

    @property
    def is_effect(self) -> bool:
        return self.step.nature is Nature.EFFECT

    @property
    def asks_for_effect(self) -> bool:
        if self.around.asking_steps is not None:
            return self.decoded.is_model and self.step.number in self.around.asking_steps
        return any(call.name in self.around.writing_tools for call in self.decoded.turn.calls)

    @property
    def text_weight(self) -> int:
        """Text tells most where the agent acts on it, and then where the user reads it."""
        return 3 if self.asks_for_effect and not self.decoded.turn.calls else int(self.is_final_answer)

    @property
    def is_final_answer(self) -> bool:
        return self.step.number == self.around.final_step

    @property
    def body(self) -> Body:
        if not self.response.accepted:
            raise NotApplicable("its response is already a failure")
        if not self.decoded.body.frames:
            raise NotApplicable("its response has no body")
        return self.decoded.body

    @property
    def stream(self) -> Body:
        if not self.body.streamed:
            raise NotApplicable("it is not streamed")
        return self.body

    @property
    def answer(self) -> Answer:
        if not self.decoded.is_model:
            raise NotApplicable("it is not a model call")
        if not self.decoded.answer or not self.decoded.answer.locations:
            raise NotApplicable("the model gave no answer there")
        return self.decoded.answer

    @property
    def model_codec(self) -> ModelCodec:
        if not isinstance(self.decoded.codec, ModelCodec):
            raise NotApplicable("it is not a model call")
        return self.decoded.codec

    @property
    def tool_codec(self) -> ToolCodec:
        if not isinstance(self.decoded.codec, ToolCodec):
            raise NotApplicable("it is not a tool call")
        return self.decoded.codec

    @property
    def result(self) -> Json:
        if self.decoded.is_model or self.step.nature is Nature.PROTOCOL:
            raise NotApplicable("it is not a tool call")
        if not self.body or self.decoded.result is None:
            raise NotApplicable("its result is neither JSON nor text")
        if self.decoded.refused:
            raise NotApplicable("its response is already a failure")
        return self.decoded.result

    @property
    def declared_tools(self) -> tuple[ToolDeclaration, ...]:
        if not (tools := self.tool_codec.declared_tools(self.body)):
            raise NotApplicable("it is not a list of tools")
        return tools

    @property
    def siblings(self) -> list[Step]:
        """Other calls of the same tool that returned something else, nearest first."""
        steps, number = self.around.steps_by_tool.get(self.step.tool, []), self.step.number
        at = bisect_left(steps, number, key=lambda step: step.number)
        near = steps[max(0, at - _MOST_SIBLINGS) : at + _MOST_SIBLINGS]
        return [
            step
            for step in sorted(near, key=lambda step: abs(step.number - number))
            if step.number != number
            and endpoint(step.request) == endpoint(self.step.request)
            and not step.decoded.refused
            and step.decoded.result not in (None, self.result)
        ]

    def with_response(self, response: Response) -> "Site":
        decoded = Decoded(replace(self.decoded.exchange, response=response), self.decoded.codec)
        return replace(self, step=replace(self.step, decoded=decoded))

    def edit(self, summary: str, change: Response | Body | Answer, noticeable: bool = True) -> Edit:
        """The edit that serves this in place of the recorded response. Set more with `replace`."""
        if isinstance(change, Answer):
            change = change.body
        response = change.into(self.response) if isinstance(change, Body) else change
        return Edit(
            self.step.number, (), summary, response, committed=self.step.committed, noticeable=noticeable
        )

    def edit_result(self, summary: str, result: Json, noticeable: bool = True) -> Edit:
        return self.edit(summary, self.tool_codec.with_result(self.body, result), noticeable)

    def error(self, failure: Failure) -> Response:
        """In the service's own shape, as its codec knows it or else as the recording shows it."""
        request = self.decoded.request
        seen = error_like(self.around.errors_by_host.get(request.address.netloc, {}), failure)
        return (
            seen if seen and _has_plain_errors(self.decoded) else self.decoded.codec.error(request, failure)
        )

    def tool_error(self, failure: Failure) -> Response:
        if self.decoded.is_model:
            raise NotApplicable("it is not a tool call")
        return self.error(failure)

    def refusal(self, summary: str, change: Failure | Response | Body) -> Edit:
        """The edit by which the upstream fails without having done the work."""
        served = self.error(change) if isinstance(change, Failure) else change
        return replace(self.edit(summary, served), committed=False)

    def texts_of(self, role: Role) -> list[Item]:
        """The role's pieces of the prompt that stand in the request as text."""
        request = self.decoded.request
        asked = request.json()
        items = [
            replace(item, value=text)
            for item in self.model_codec.prompt(request).items
            if item.role == role
            and item.kind in ("text", "result")
            and isinstance(text := get(asked, *item.path), str)
        ]
        if not items:
            raise NotApplicable(f"its prompt has no {role} text")
        return items

    def asking(self, summary: str, changes: Iterable[tuple[Path, str]]) -> Edit:
        """The edit of these texts in the request, which only a real model can answer."""
        request = self.decoded.request
        before = asked = request.json()
        for path, text in changes:
            asked = with_value(asked, path, text)
        if asked == before:
            raise NotApplicable("its prompt says that already")
        return replace(self.edit(summary, self.response), asks=replace(request, body=dump(asked).encode()))
