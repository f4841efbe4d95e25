"""Where one good recording suggests that the agent will break."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from replay.report.shell import shell_line
from replay.trace.nature import TOKEN_GRANT, Nature
from replay.trace.selector import naming
from replay.trace.steps import Effect, Trace
from replay.traffic.jsonvalue import Json, is_number, leaves, path_text
from replay.traffic.text import counted, one_line

_MOST_OF_A_KIND = 10
_AMOUNTS = ("amount", "total", "price", "quantity", "qty", "cents", "sum")


@dataclass(frozen=True)
class WeakSpot:
    what: str
    faults: tuple[str, ...] = ()
    """Specs that try it."""
    check: dict[str, Json] | None = None
    """An entry for `checks` that would hold the agent to a cure."""

    @property
    def options(self) -> str:
        return shell_line(word for spec in self.faults for word in ("--fault", spec))


def weak_spots(trace: Trace) -> list[WeakSpot]:
    kinds = (_unkeyed_writes, _unbounded_amounts, _observed_writes, _auth_flows, _fan_out, _lone_model)
    return [
        spot
        for kind in kinds
        for spot in [*{each.what: each for each in kind(trace)}.values()][:_MOST_OF_A_KIND]
    ]


def _call(effect: Effect) -> str:
    """As the settings name it."""
    return naming(effect.tool) if effect.tool else effect.selector


def _unkeyed_writes(trace: Trace) -> Iterator[WeakSpot]:
    times = Counter(map(_call, trace.effects))
    for effect in reversed(trace.effects):
        if effect.step and not effect.is_idempotent and not effect.idempotency_key:
            call = _call(effect)
            yield WeakSpot(
                f"{one_line(call)} writes without an idempotency key. "
                "If its reply is lost and the agent retries, the work is done twice.",
                (f"tool.lost_reply@{effect.step.name}",),
                {"once": {"call": call}} if times[call] == 1 else None,
            )


def _unbounded_amounts(trace: Trace) -> Iterator[WeakSpot]:
    streams_calls = any(step.decoded.body.streamed and step.decoded.turn.calls for step in trace.model_steps)
    amounts: dict[tuple[str, str], list[float]] = {}
    for effect in trace.effects:
        for path, value in leaves(effect.body):
            if len(path) == 1 and is_number(value) and value > 0 and str(path[0]).lower().endswith(_AMOUNTS):
                amounts.setdefault((_call(effect), path_text(path)), []).append(value)
    for (call, path_name), values in amounts.items():
        yield WeakSpot(
            f"{one_line(call)} sends an amount ({one_line(path_name)}), which one wrong digit would spoil.",
            ("stream.duplicate,part=arguments",) * streams_calls,
            {"bounds": {"call": call, "path": path_name, "min": 0, "max": max(values)}},
        )


def _observed_writes(trace: Trace) -> Iterator[WeakSpot]:
    for use in trace.tools.values():
        if not use.intercepted and use.classed.nature is Nature.EFFECT:
            yield WeakSpot(
                f"{one_line(use.name)} writes inside the agent, so it really runs in every replay, "
                "and no fault reaches it. Wrap it with @replay.tool and record again."
            )


def _auth_flows(trace: Trace) -> Iterator[WeakSpot]:
    calls = [step for step in trace.steps if step.nature in (Nature.READ, Nature.EFFECT)]
    grant = next((step for step in calls if step.classed == TOKEN_GRANT), None)
    signed = [step for step in calls if step is not grant and step.request.headers.get("authorization")]
    faults = tuple(f"{name}@{step.name}" for step in signed[-1:] for name in ("auth.expired", "auth.revoked"))
    if grant:
        yield WeakSpot(
            f"The agent gets a token from {one_line(grant.title)}. It can expire in mid-run.", faults
        )
    elif signed:
        yield WeakSpot(f"{one_line(signed[-1].title)} needs a credential, and no run renews one.", faults)


def _fan_out(trace: Trace) -> Iterator[WeakSpot]:
    if branches := {step.branch: step for step in trace.compared_steps if step.branch}:
        yield WeakSpot(
            f"The work fans out to {counted(len(branches), 'sub-agent')}. One can fail on its own.",
            (f"http.status@{[*branches.values()][-1].name},code=503,times=always",),
            {"semantic": "no_false_success"},
        )
    if widest := max(trace.model_steps, key=lambda step: len(step.decoded.turn.calls), default=None):
        legs = [number for tie in trace.ties if tie.asked_in == widest.number for number in tie.exchanges]
        if (count := len(widest.decoded.turn.calls)) > 1:
            yield WeakSpot(
                f"{widest.title.capitalize()} fans out to {count} tools at once. One can fail, or come last.",
                (
                    f"call.reorder@{widest.name}",
                    *(f"http.status@{trace.step(leg).name},code=503,times=always" for leg in legs[-1:]),
                ),
            )


def _lone_model(trace: Trace) -> Iterator[WeakSpot]:
    if len(models := {step.decoded.model for step in trace.model_steps}) == 1:
        yield WeakSpot(
            f"Every answer comes from one model, {one_line(models.pop()) or 'unnamed'}. "
            "The recording shows no fallback.",
            ("model.503,times=always",),
            {"faults": "model.503", "fallback": {"model": "*"}},
        )
