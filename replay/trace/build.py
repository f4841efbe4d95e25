"""From a cassette to its trace."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from replay.settings.schema import Effects, Operation, Settings
from replay.trace.english import NOT_DONE
from replay.trace.evidence import by_call, by_request, by_settings, plumbing
from replay.trace.fetches import idle_fetches
from replay.trace.nature import BARE_POST, FORBIDDEN, IDLE_FETCH, TOKEN_GRANT, UNKNOWN_TOOL, Classed, Nature
from replay.trace.operations import operations
from replay.trace.replies import Answered, by_replies
from replay.trace.steps import Effect, Step, ToolUse, Trace, endpoint
from replay.trace.threads import with_kept_tools
from replay.trace.ties import Tie, branch_names, tie_calls
from replay.trace.verbs import is_write_name, words
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.base import ToolCodec
from replay.traffic.codecs.decoded import Decoded, decode
from replay.traffic.codecs.http import form_fields
from replay.traffic.conversation import Item, ToolDeclaration
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, dump_start, get, get_dict, get_text, parse
from replay.traffic.remembering import remembered_if_short

_MODEL = Classed(Nature.MODEL, "")
_ASKS_FOR_INPUT = Classed(Nature.READ, "the tool only asked for input")
_MOST_REPLIES = 8


def build_trace(cassette: Cassette, settings: Settings, baseline: Trace | None = None) -> Trace:
    """With a baseline, calls are named and classed as they were there, whatever the damage."""
    decoded = with_kept_tools(_decoded(exchange, baseline) for exchange in cassette.exchanges)
    declared = _declared_tools(decoded, baseline.declared if baseline else {})
    steps = [
        _step(number, each, settings.effects, declared, baseline) for number, each in enumerate(decoded, 1)
    ]
    for number in idle_fetches(decoded):
        steps[number - 1] = replace(steps[number - 1], classed=IDLE_FETCH)
    settled = [_settled(step, settings.effects) for step in steps]
    unseen = (Nature.TELEMETRY, Nature.PROTOCOL)
    tieable = (step for step in settled if step.nature not in unseen and step.classed != TOKEN_GRANT)
    ties = tie_calls([(step.number, step.decoded) for step in tieable])
    branches = branch_names(decoded, ties)
    for tie in ties:
        tie.classed, tie.branch = by_call(tie.call, declared.get(tie.tool)), branches[tie.asked_in - 1]
        for number in tie.exchanges:
            steps[number - 1] = _tied(steps[number - 1], tie, baseline)
    steps = [_settled(step, settings.effects) for step in _with_replies(steps, baseline)]
    _class_ties(ties, steps, settings.effects, baseline)
    tools = {**_tool_uses(steps, ties), **(baseline.tools if baseline else {})}
    named = tuple(_named([_unless_only_asking(step, baseline) for step in steps], branches))
    effects = sorted(
        [*_sent_effects(named), *_observed_effects(named, ties, tools, baseline)],
        key=lambda effect: effect.number,
    )
    return Trace(cassette, named, tuple(ties), tools, tuple(effects), baseline, declared)


def _decoded(exchange: Exchange, baseline: Trace | None) -> Decoded:
    """Most requests and answers in a run are the baseline's, which has read them already."""
    decoded, source = decode(exchange), exchange.served and exchange.served.source
    if decoded.is_model and baseline and source and source <= len(baseline.steps):
        known = baseline.step(source).decoded
        if known.codec is not decoded.codec:
            return decoded
        before, now = known.response, exchange.response
        if (before.status, before.headers, before.body) == (now.status, now.headers, now.body):
            vars(decoded)["answer"] = known.answer
        old, new = known.request, exchange.request
        if old.method == new.method == "POST" and (old.url, old.body) == (new.url, new.body):
            vars(decoded)["heading"] = known.heading
    return decoded


def _declared_tools(
    exchanges: Sequence[Decoded], known: Mapping[str, ToolDeclaration]
) -> dict[str, ToolDeclaration]:
    listed = {
        tool.name: tool
        for each in exchanges
        if isinstance(each.codec, ToolCodec) and each.codec.is_housekeeping(each.request)
        for tool in each.codec.declared_tools(each.body)
    }
    declared = {**listed, **known}
    for each in exchanges:
        if new := {call.name for call in each.turn.calls} - declared.keys():
            offered = {tool.name: tool for tool in each.prompt().tools}
            declared |= {name: offered.get(name, ToolDeclaration(name)) for name in new}
    return declared


def classed_step(number: int, decoded: Decoded, effects: Effects, baseline: Trace | None) -> Step:
    """The step as far as its request tells, and the baseline's calls that look like it."""
    return _settled(_step(number, decoded, effects, baseline.declared if baseline else {}, baseline), effects)


def _step(
    number: int,
    decoded: Decoded,
    effects: Effects,
    declared: Mapping[str, ToolDeclaration],
    baseline: Trace | None,
) -> Step:
    codec, request = decoded.codec, decoded.request
    if not isinstance(codec, ToolCodec):
        return Step(number, decoded, _MODEL)
    kind: tuple[str, ...]
    if call := codec.call(request):
        classed = by_call(call, declared.get(call.name), codec.read_only(request))
        tool, operation, kind = call.name, "", (call.name,)
    else:
        tool, (classed, operation, kind) = "", _by_its_request(request, codec, effects.operations)
    apparent = classed
    if baseline and (known := baseline.kinds.get(kind)):
        twin = known.get(apparent) or next(iter(known.values()))
        tool, evident = twin.tool, twin.evident or classed
        if twin.apparent == apparent:
            classed = evident
        elif apparent in (BARE_POST, UNKNOWN_TOOL) and len({each.nature for each in known.values()}) == 1:
            # Damage can take from a request all that spoke for its class.
            classed = replace(evident, is_idempotent=False)
    return Step(number, decoded, classed, tool, operation=operation, kind=kind, apparent=apparent)


@remembered_if_short
def _by_its_request(
    request: Request, codec: ToolCodec, described: tuple[Operation, ...]
) -> tuple[Classed, str, tuple[str, ...]]:
    """The class, the operation and the kind of a step that names no tool."""
    if found := plumbing(codec, request):
        return found, "", endpoint(request)
    named = operations(request, payload := codec.payload(request))
    operation = "+".join(named)
    return by_request(request, payload, named, described), operation, (*endpoint(request), operation)


def _settled(step: Step, effects: Effects) -> Step:
    if step.nature is Nature.MODEL:
        return step
    return replace(step, classed=by_settings(effects, step, step.classed), evident=step.classed)


def _with_replies(steps: Sequence[Step], baseline: Trace | None) -> Iterator[Step]:
    """Only a real upstream's reply is evidence, and the baseline's comes first."""
    open_steps = [
        step
        for step in steps
        if step.nature in (Nature.READ, Nature.EFFECT) and not (baseline and step.kind in baseline.kinds)
    ]
    answered: dict[Hashable, list[Answered]] = defaultdict(list)
    for step in open_steps:
        classed, decoded = step.classed, step.decoded
        is_open = classed.is_guess or classed.is_by_name or step.request.method == "PATCH"
        calls = answered[step.kind, classed]
        if is_open and len(calls) < _MOST_REPLIES and not step.served and decoded.succeeded:
            sent = step.payload or form_fields(step.request.address.query)
            plain = sent, decoded.result, step.request, decoded.response
            calls.append(Answered(step.call.arguments, decoded.result) if step.call else Answered(*plain))
    found = {step.number: (step.kind, step.classed) for step in open_steps}
    classes = {key: by_replies(key[1], answered[key]) for key in set(found.values())}
    for step in steps:
        yield replace(step, classed=classes[found[step.number]]) if step.number in found else step


def _class_ties(ties: Sequence[Tie], steps: Sequence[Step], effects: Effects, baseline: Trace | None) -> None:
    """A tool that nothing else speaks for is classed by its requests, or by its results in the recording."""
    sent: dict[str, list[Step]] = defaultdict(list)
    answered: dict[str, list[Answered]] = defaultdict(list)
    unknown = [tie for tie in ties if tie.classed == UNKNOWN_TOOL]
    for tie in unknown:
        sent[tie.tool] += [steps[number - 1] for number in tie.exchanges]
        if tie.result and not baseline and len(answered[tie.tool]) < _MOST_REPLIES:
            answered[tie.tool].append(Answered(tie.call.arguments, parsed_result(tie.result)))
    classes = {
        name: _deciding(made).classed if made else by_replies(UNKNOWN_TOOL, answered[name])
        for name, made in sent.items()
    }
    for tie in unknown:
        known = baseline.tools.get(tie.tool) if baseline else None
        tie.classed = known.classed if known else classes[tie.tool]
    for tie in ties:
        tie.classed = by_settings(effects, tie, tie.classed)


def _deciding(sent: Sequence[Step]) -> Step:
    return max(sent, key=lambda step: (step.nature is Nature.EFFECT, step.call is not None))


def _unless_only_asking(step: Step, baseline: Trace | None) -> Step:
    """A round in which the tool asks for input does nothing, whatever a fault made of its response."""
    codec, source = step.decoded.codec, step.served and step.served.source
    if step.nature is not Nature.EFFECT or step.classed == FORBIDDEN or not isinstance(codec, ToolCodec):
        return step
    recorded = baseline.step(source) if baseline and source and source <= len(baseline.steps) else step
    return replace(step, classed=_ASKS_FOR_INPUT) if codec.asks_for_input(recorded.decoded.response) else step


def _tied(step: Step, tie: Tie, baseline: Trace | None) -> Step:
    """A request that says little of itself takes after the tool that made it."""
    if step.call or (baseline and step.kind in baseline.kinds):
        return step
    classed, why = step.classed, f"the tool {tie.tool}"
    # A reading tool may also write an audit entry, so only its main request takes after it.
    is_main = tie.exchanges[step.number] == max(tie.exchanges.values())
    is_open = classed.is_guess or (
        classed.is_by_name and classed.nature is Nature.EFFECT and not step.operation
    )
    if is_main and tie.nature is Nature.EFFECT and classed.is_guess and not tie.classed.is_guess:
        classed = replace(tie.classed, why=why, key_name=classed.key_name)
    elif (
        is_main
        and tie.nature is Nature.READ
        and is_open
        and not baseline
        and not _names_write(step.request, tie.tool)
    ):
        classed = Classed(Nature.READ, why, is_by_name=True)
    return replace(step, tool=tie.tool, classed=classed)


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


def _tool_uses(steps: Sequence[Step], ties: Sequence[Tie]) -> dict[str, ToolUse]:
    traffic: dict[str, list[Step]] = defaultdict(list)
    asked: dict[str, list[Classed]] = defaultdict(list)
    for tie in ties:
        traffic[tie.tool] += [steps[number - 1] for number in tie.exchanges]
        asked[tie.tool].append(tie.classed)
    for step in steps:
        if step.call:
            traffic[step.tool].append(step)
    return {name: _tool_use(name, sent, asked[name]) for name, sent in traffic.items()}


def _tool_use(name: str, sent: Sequence[Step], asked: Sequence[Classed]) -> ToolUse:
    writes = [each for each in asked if each.nature is Nature.EFFECT]
    step = _deciding(sent) if sent else None
    # A tool that is meant to write, and sent nothing but reads, does its writing inside the agent.
    if step and (step.call or step.nature is Nature.EFFECT or not writes):
        return ToolUse(name, True, step.classed)
    return ToolUse(name, False, (writes or asked)[0])


def _sent_effects(steps: Sequence[Step]) -> Iterator[Effect]:
    for step in steps:
        if step.nature is Nature.EFFECT:
            asked = step.tool, step.request.method, step.request.url, step.arguments
            yield Effect(step.number, *asked, step.committed, step.classed, step, branch=step.branch)


def _observed_effects(
    steps: Sequence[Step], ties: Sequence[Tie], tools: Mapping[str, ToolUse], baseline: Trace | None
) -> Iterator[Effect]:
    # A receipt may well say "this cannot be undone", so only words that the baseline's lack are news.
    usual: dict[str, set[str]] = defaultdict(set)
    for tie in baseline.ties if baseline else ties:
        usual[tie.call.name] |= refusing_words(tie.result) if tie.result else set()
    for tie in ties:
        name = tie.call.name
        is_effect = not tools[name].intercepted and tie.nature is Nature.EFFECT
        is_effect = is_effect and not (baseline and _is_made_up(name, steps[tie.asked_in - 1], baseline))
        if is_effect and tie.result and not says_not_done(tie.result, usual[name]):
            asked = name, "CALL", f"tool:{name}", tie.call.arguments
            yield Effect(tie.answered_in, *asked, True, tie.classed, None, tie.result.value, tie.branch)


def _is_made_up(name: str, asked: Step, baseline: Trace) -> bool:
    """An agent cannot run a tool that it does not have, whatever words it has for that."""
    if name in baseline.tools:
        return False
    offered = {tool.name for tool in asked.decoded.prompt().tools}
    return bool(offered) and name not in offered


def says_not_done(result: Item, usual: Set[str] = frozenset()) -> bool:
    """Whether a tool's result tells the model that the call was refused, skipped or failed."""
    value = parsed_result(result)
    if is_flagged_failure(result, value):
        return True
    lead = value if isinstance(value, str) else get_text(value, "status")
    return bool(NOT_DONE.match(lead) or refusing_words(result) - usual)


def is_flagged_failure(result: Item, value: Json) -> bool:
    """By a flag or a field, whatever its words say. `value` is the result, parsed."""
    is_false = get(value, "ok") is False or get(value, "success") is False
    return bool(result.is_error or is_false or get(value, "error"))


def refusing_words(result: Item) -> set[str]:
    value = parsed_result(result)
    # `"error": null` and `"duplicate": false` say the opposite.
    stated = {key: member for key, member in get_dict(value).items() if member} or value
    text = (stated[:300] if isinstance(stated, str) else dump_start(stated, 300)).replace("_", " ")
    return {found.group().lower() for found in NOT_DONE.finditer(text)}


def parsed_result(result: Item) -> Json:
    return parse(result.value, result.value) if isinstance(result.value, str) else result.value
