"""Known names for faults with set parameters."""

from random import Random
from typing import Any

from pydantic import Field, create_model

from replay.faults.base import Fault
from replay.faults.library.documents.fields import RenameField
from replay.faults.library.documents.syntax import Malformed
from replay.faults.library.model.answers import BadAnswer, Length
from replay.faults.library.model.arguments import BadJson
from replay.faults.library.model.limits import Quota
from replay.faults.library.streams.events import Corrupt
from replay.faults.library.tool.auth import ExpiredToken
from replay.faults.library.tool.results import EmptyResult
from replay.faults.library.transport.connection import Stall
from replay.faults.library.transport.latency import Latency
from replay.faults.library.transport.status import RateLimit, Status
from replay.faults.registry import register
from replay.faults.site import Site
from replay.traffic.codecs.location import Kind
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import parse


def preset(
    name: str, base: type[Fault], summary: str, target: str, schedule: str = "", **defaults: Any
) -> None:
    fields: dict[str, Any] = {}
    for key, value in defaults.items():
        field = base.model_fields[key]
        fields[key] = (field.rebuild_annotation(), Field(value, description=field.description))
    fault = create_model(base.__name__, __base__=base, __doc__=summary, __module__=__name__, **fields)
    fault.is_preset, fault.default_target = True, target
    fault.default_schedule = schedule or base.default_schedule
    register(name)(fault)


preset("model.429", RateLimit, "Throttle each model call, with Retry-After.", "model", how="seconds")
for code in (500, 502, 503, 529):
    preset(f"model.{code}", Status, f"Answer each model call with {code}.", "model", code=code)
preset("model.outage", Status, "Answer every model call with 503 for 30 s.", "model", "duration=30", code=503)
preset(
    "model.minute_quota", Quota, "Refuse every model call for a minute.", "model", "duration=60", per="minute"
)
preset("model.slow", Latency, "Answer each model call 6 s late.", "model", seconds=6)
preset("model.truncated", Length, "Cut each text answer in half, at the token limit.", "model", part="text")
preset(
    "tool.timeout", Stall, "Never answer a tool's first try, although it does the work.", "tool", how="head"
)
preset("tool.auth_expired", ExpiredToken, "Answer each tool call with 401, for an expired token.", "tool")
preset("tool.rate_limited", RateLimit, "Throttle each tool call, with Retry-After.", "tool", how="seconds")
preset("tool.bad_schema", RenameField, "Rename the field that matters most in each tool's result.", "tool")
preset("tool.empty_result", EmptyResult, "Empty each tool's result.", "tool")
preset("tool.slow", Latency, "Answer each tool call 6 s late.", "tool", seconds=6)
preset(
    "tool.flaky", Status, "Answer three tool calls in ten with 503.", "tool", "times=always,p=0.3", code=503
)
preset(
    "cost.slow_write",
    Latency,
    "Do each write, and answer so late that the agent may send it again.",
    "effect",
    seconds=65,
)


@register("model.invalid_json")
class InvalidJson(Fault):
    """Break the JSON in each model response: the answer, or else a call's arguments, or else the body."""

    incident = BadAnswer.incident
    likelihood = BadAnswer.likelihood
    is_preset = True
    default_target = "model"

    def apply(self, site: Site, rng: Random) -> Edit:
        turn = site.answer.turn
        if isinstance(parse(turn.text), (dict, list)):
            return BadAnswer(how="cut").apply(site, rng)
        if turn.calls and site.answer.find(Kind.ARGUMENTS, site.answer.call_slots[0]):
            return BadJson(how="cut").apply(site, rng)
        if not site.body.streamed:
            return Malformed(how="cut").apply(site, rng)
        return next(Corrupt().choices(site)).apply(site, rng)
