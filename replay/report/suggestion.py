"""A starting `replay.yaml`. As written it changes no verdict; what would is commented out."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence

from rich.text import Text

from replay.report.calibration import spelled_out
from replay.report.coverage import uncalled_tools
from replay.report.terminal import label, plain, wrapped
from replay.report.weak_spots import WeakSpot
from replay.settings.recipes import described, lines_for, used_in
from replay.trace.nature import Nature
from replay.trace.prices import Model, price
from replay.trace.selector import naming
from replay.trace.sql import by_sql
from replay.trace.steps import Trace
from replay.trace.verbs import is_read_name
from replay.traffic.conversation import Usage
from replay.traffic.jsonvalue import Json

# Anything else could read as a glob or a URL.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
_MOST_TOOLS = 200


def settings_text(trace: Trace, spots: Sequence[WeakSpot]) -> str:
    lines = [
        *_remark("Settings for Replay, suggested from one recording. Lines with ## explain."),
        *_remark("Take the # off a setting to use it."),
        *_services(trace),
        *_effects(trace),
        *_checks(spots),
        *_prices(trace),
    ]
    return "\n".join(lines) + "\n"


def spots_lines(spots: Sequence[WeakSpot]) -> Iterator[Text]:
    for spot in spots:
        yield from wrapped(Text("WEAK  ", "bold yellow"), spot.what)
        if spot.faults:
            yield Text.assemble(label("try"), plain(spot.options))
    if not spots:
        yield Text("The recording shows no weak spot. `replay test` still tries every fault.")


def _services(trace: Trace) -> Iterator[str]:
    """These are switched on where they can be, since the agent does not replay without them."""
    if not (servers := used_in(trace.cassette)):
        return
    yield ""
    yield from _remark(
        f"The agent used {described(servers)}. Replay runs these commands for the recording, and for each "
        "replay on a copy of the data. Check them, stop the running server, and record again."
    )
    yield "services:"
    yield from lines_for(each for each in servers if each.has_recipe)
    yield from (f"  # {line[2:]}" for line in lines_for(each for each in servers if not each.has_recipe))


def _effects(trace: Trace) -> Iterator[str]:
    natures = {name: {use.classed.nature} for name, use in trace.tools.items()}
    for step in trace.steps:
        natures.get(step.tool, set()).add(step.nature)
    # The next statement that such a tool is given may be of the other class.
    for call in (*(tie.call for tie in trace.ties), *(step.call for step in trace.steps if step.call)):
        if by_sql(call.arguments):
            natures.pop(call.name, None)
    yield from ("", "effects:")
    yield from _remark("How each tool was classed. Move any that is wrong.", "  ")
    for key, nature in (("reads", Nature.READ), ("writes", Nature.EFFECT)):
        # To name a tool that both reads and writes would class all of its requests alike.
        yield f"  {key}: {_flow(_plain([name for name, seen in natures.items() if seen == {nature}]))}"
    if idle := _plain([name for name in uncalled_tools(trace) if not is_read_name(name)]):
        yield from _remark(
            "Offered to the model, and never called. To call one is harm, unless it is allowed.", "  "
        )
        yield f"  # allowed: {_flow(idle)}"


def _checks(spots: Sequence[WeakSpot]) -> Iterator[str]:
    yield from ("", "checks:") if spots else ()
    for at, spot in enumerate(spots):
        yield from [""] * bool(at)
        yield from _remark(f"Weak spot: {spot.what}", "  ")
        yield from [f"  ## Try: {spot.options}"] * bool(spot.faults)
        for index, (key, value) in enumerate((spot.check or {}).items()):
            yield f"  # {' ' if index else '-'} {key}: {_flow(value)}"


def _prices(trace: Trace) -> Iterator[str]:
    models = dict.fromkeys(Model.of(step.decoded) for step in trace.model_steps)
    if unpriced := [model.name for model in models if model.name and price(model, Usage(1, 1)) is None]:
        yield ""
        yield from _remark("No price is known for these. Give US dollars for a million tokens.")
        yield "# prices:"
        yield from (
            f"#   {_flow(model[:150])}: {_flow({'input': 1, 'output': 4})}" for model in unpriced[:20]
        )


def _plain(names: Sequence[str]) -> list[str]:
    return [naming(name) for name in names if _PLAIN_NAME.fullmatch(name)][:_MOST_TOOLS]


def _flow(value: Json) -> str:
    """JSON is YAML too, and in ASCII it holds no line break of either."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(member)}" for key, member in value.items()) + "}"
    return json.dumps(value)


def _remark(text: str, indent: str = "") -> Iterator[str]:
    return (f"{indent}## {line}" for line in textwrap.wrap(spelled_out(text), 94, break_on_hyphens=False))
