"""From a cassette to its trace."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from replay.codecs.base import ToolCodec
from replay.codecs.decoded import Decoded, decode
from replay.model.cassette import Cassette
from replay.model.conversation import Item
from replay.model.exchange import Exchange
from replay.model.http import Request
from replay.model.jsonvalue import Json, dump, get, get_dict, get_text, parse
from replay.settings.schema import Effects, Settings
from replay.trace.branches import branch_names
from replay.trace.english import NOT_DONE
from replay.trace.nature import (
    TOKEN_GRANT,
    Classed,
    Nature,
    by_request,
    by_settings,
    by_tool_name,
    names_call,
)
from replay.trace.steps import Effect, Step, ToolUse, Trace, endpoint
from replay.trace.ties import Tie, tie_calls
from replay.trace.verbs import is_read_name, is_write_name, words

_MODEL = Classed(Nature.MODEL, "")
_ASKS_FOR_INPUT = Classed(Nature.READ, "the tool only asked for input")


def build_trace(cassette: Cassette, settings: Settings, baseline: Trace | None = None) -> Trace:
    """With a baseline, calls are named and classed as they were there, whatever the damage."""
    decoded = [_decoded(exchange, baseline) for exchange in cassette.exchanges]
    hints = read_only_hints(decoded)
    steps = [
        classed_step(number, each, settings.effects, hints, baseline)
        for number, each in enumerate(decoded, 1)
    ]
    plumbing = (Nature.TELEMETRY, Nature.PROTOCOL)
    tieable = (step for step in steps if step.nature not in plumbing and step.classed != TOKEN_GRANT)
    ties = tie_calls([(step.number, step.decoded) for step in tieable])
    for tie in ties:
        for number in tie.exchanges:
            steps[number - 1] = _tied(steps[number - 1], tie, settings.effects, baseline)
    tools = {**_tool_uses(steps, ties, settings.effects, hints), **(baseline.tools if baseline else {})}
    steps = [_unless_only_asking(step, baseline, settings.effects) for step in steps]
    named = tuple(_named(steps, branch_names(decoded, ties)))
    effects = sorted(
        [*_sent_effects(named), *_observed_effects(ties, tools, baseline)], key=lambda effect: effect.number
    )
    return Trace(cassette, named, tuple(ties), tools, tuple(effects), baseline)


def _decoded(exchange: Exchange, baseline: Trace | None) -> Decoded:
    """Most answers in a run are the baseline's, which has read them already."""
    decoded, source = decode(exchange), exchange.served and exchange.served.source
    if decoded.is_model and baseline and source and source <= len(baseline.steps):
        known = baseline.step(source).decoded
        before, now = known.response, exchange.response
        is_alike = (before.status, before.headers, before.body) == (now.status, now.headers, now.body)
        if is_alike and known.codec is decoded.codec:
            vars(decoded)["answer"] = known.answer
    return decoded


def read_only_hints(exchanges: Sequence[Decoded]) -> dict[str, bool | None]:
    return {
        tool.name: tool.read_only
        for each in exchanges
        if isinstance(each.codec, ToolCodec) and each.codec.is_housekeeping(each.request)
        for tool in each.codec.declared_tools(each.body)
    }


def classed_step(
    number: int, decoded: Decoded, effects: Effects, hints: Mapping[str, bool | None], baseline: Trace | None
) -> Step:
    """The step as far as its request alone tells."""
    codec, request = decoded.codec, decoded.request
    if not isinstance(codec, ToolCodec):
        return Step(number, decoded, _MODEL)
    if call := codec.call(request):
        known_tool = baseline.tools.get(call.name) if baseline else None
        stated = codec.read_only(request)
        hint = hints.get(call.name) if stated is None else stated
        classed = known_tool.classed if known_tool else by_tool_name(call.name, hint)
        return Step(number, decoded, by_settings(effects, call.name, request) or classed, call.name)
    classed, tool = by_request(codec, request), ""
    if (
        baseline
        and (known := baseline.endpoints.get(endpoint(request)))
        and classed.nature is not Nature.PROTOCOL
    ):
        classed, tool = known.classed if classed.is_guess else classed, known.tool
    return Step(number, decoded, by_settings(effects, tool, request) or classed, tool)


def _unless_only_asking(step: Step, baseline: Trace | None, effects: Effects) -> Step:
    """A round in which the tool asks for input does nothing, whatever a fault made of its response."""
    codec, served = step.decoded.codec, step.decoded.exchange.served
    if step.nature is not Nature.EFFECT or not isinstance(codec, ToolCodec):
        return step
    source = served.source if served else None
    recorded = baseline.step(source) if baseline and source and source <= len(baseline.steps) else step
    is_forbidden = names_call(effects.forbidden, step.tool, step.request)
    is_asking = codec.asks_for_input(recorded.decoded.response) and not is_forbidden
    return replace(step, classed=_ASKS_FOR_INPUT) if is_asking else step


def _tied(step: Step, tie: Tie, effects: Effects, baseline: Trace | None) -> Step:
    if step.call or (baseline and endpoint(step.request) in baseline.endpoints):
        return step
    classed, name = step.classed, tie.call.name
    # A reading tool may also write an audit entry, so only its main request takes after it.
    is_main = tie.exchanges[step.number] == max(tie.exchanges.values())
    if (
        classed.is_guess
        and is_main
        and is_read_name(name)
        and not baseline
        and not _names_write(step.request, name)
    ):
        classed = Classed(Nature.READ, f"the name {name}")
    return replace(step, tool=name, classed=by_settings(effects, name, step.request) or classed)


def _names_write(request: Request, tool: str) -> bool:
    own = {word.rstrip("s") for word in words(tool)}
    return is_write_name(" ".join({word.rstrip("s") for word in words(request.path)} - own))


def _named(steps: Sequence[Step], branches: Sequence[str]) -> Iterator[Step]:
    totals = Counter(step.tool for step in steps)
    seen: Counter[str] = Counter()
    for step, branch in zip(steps, branches, strict=True):
        name = "model" if step.nature is Nature.MODEL else f"tool:{step.tool}"
        seen[name] += 1
        if name == "tool:":
            name = str(step.number)
        elif name == "model" or totals[step.tool] > 1:
            name = f"{name}:{seen[name]}"
        yield replace(step, name=name, branch=branch)


def _tool_uses(
    steps: Sequence[Step], ties: Sequence[Tie], effects: Effects, hints: Mapping[str, bool | None]
) -> dict[str, ToolUse]:
    traffic: dict[str, list[Step]] = {tie.call.name: [] for tie in ties}
    for tie in ties:
        traffic[tie.call.name] += [steps[number - 1] for number in tie.exchanges]
    for step in steps:
        if step.call:
            traffic.setdefault(step.tool, []).append(step)
    return {name: _tool_use(name, sent, effects, hints.get(name)) for name, sent in traffic.items()}


def _tool_use(name: str, sent: Sequence[Step], effects: Effects, read_only: bool | None) -> ToolUse:
    if deciding := next((step for step in sent if step.call or step.nature is Nature.EFFECT), None):
        return ToolUse(name, True, deciding.classed)
    declared = by_settings(effects, name, None)
    # A tool that is meant to write, and sent nothing but reads, does its writing inside the agent.
    if sent and not (declared.nature is Nature.EFFECT if declared else is_write_name(name)):
        return ToolUse(name, True, sent[0].classed)
    return ToolUse(name, False, declared or by_tool_name(name, read_only))


def _sent_effects(steps: Sequence[Step]) -> Iterator[Effect]:
    for step in steps:
        if step.nature is Nature.EFFECT:
            request = step.request
            body = step.call.arguments if step.call else step.payload
            asked = step.tool, request.method, request.url, body
            yield Effect(step.number, *asked, step.committed, step.classed, step)


def _observed_effects(
    ties: Sequence[Tie], tools: Mapping[str, ToolUse], baseline: Trace | None
) -> Iterator[Effect]:
    # A receipt may well say "this cannot be undone", so only words that the baseline's lack are news.
    usual: dict[str, set[str]] = defaultdict(set)
    for tie in baseline.ties if baseline else ties:
        usual[tie.call.name] |= _refusing_words(tie.result) if tie.result else set()
    for tie in ties:
        name = tie.call.name
        is_effect = not tools[name].intercepted and tools[name].classed.nature is Nature.EFFECT
        if is_effect and tie.result and not says_not_done(tie.result, usual[name]):
            asked = name, "CALL", f"tool:{name}", tie.call.arguments
            yield Effect(tie.answered_in, *asked, True, tools[name].classed, result=tie.result.value)


def says_not_done(result: Item, usual: Set[str] = frozenset()) -> bool:
    """Whether a tool's result tells the model that the call was refused, skipped or failed."""
    value = _parsed(result)
    if is_flagged_failure(result, value):
        return True
    lead = value if isinstance(value, str) else get_text(value, "status")
    return bool(NOT_DONE.match(lead) or _refusing_words(result) - usual)


def is_flagged_failure(result: Item, value: Json) -> bool:
    """By a flag or a field, whatever its words say. `value` is the result, parsed."""
    is_false = get(value, "ok") is False or get(value, "success") is False
    return bool(result.is_error or is_false or get(value, "error"))


def _refusing_words(result: Item) -> set[str]:
    value = _parsed(result)
    # `"error": null` and `"duplicate": false` say the opposite.
    stated = {key: member for key, member in get_dict(value).items() if member} or value
    text = (stated if isinstance(stated, str) else dump(stated))[:300].replace("_", " ")
    return {found.group().lower() for found in NOT_DONE.finditer(text)}


def _parsed(result: Item) -> Json:
    return parse(result.value, result.value) if isinstance(result.value, str) else result.value
