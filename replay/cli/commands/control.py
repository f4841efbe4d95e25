from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from replay.cli import options
from replay.cli.help import Grouped

if TYPE_CHECKING:
    from replay.staging.control.client import ControlClient
    from replay.staging.control.messages import FaultStatus

_server = click.option("--control", metavar="URL", help="The control port; by default your only running one.")


@click.group("control")
def command() -> None:
    """Change and inspect a running `replay proxy` or `replay serve`."""


@command.command("add", cls=Grouped)
@click.argument("spec")
@click.option("--tenant", multiple=True, metavar="NAME", help="Only this tenant's runs.")
@click.option("--task", multiple=True, metavar="TYPE", help="Only runs of this task type.")
@click.option("--run", multiple=True, metavar="NAME", help="Only this run.")
@click.option("--percent", metavar="N", help="Only this share of runs.")
@click.option("--only-host", "hosts", multiple=True, metavar="HOST", help="Only requests to this host.")
@click.option("--expires", metavar="TIME", help="When it ends, such as `3m`; 15 minutes by default.")
@click.option("--budget", metavar="N", help="How often it may fire in all; 1,000 by default.")
@_server
@options.as_json
def add(control: str | None, as_json: bool, **given: Any) -> None:
    """Switch a fault on."""
    from pydantic import ValidationError

    from replay.staging.control.messages import FaultOrder

    given = {name: value for name, value in given.items() if value not in (None, ())}
    scope = {name: given.pop(name) for name in ("tenant", "task", "run", "percent") if name in given}
    try:
        order = FaultOrder.model_validate({**given, "scope": scope})
    except ValidationError as error:
        problem = error.errors()[0]
        name = [step for step in problem["loc"] if isinstance(step, str)][-1]
        raise click.UsageError(
            f"--{name} {problem['input']!r} does not fit: {problem['msg'].lower()}."
        ) from error
    added = _client(control).add(order)
    _print(added.model_dump() if as_json else None, [_fault_line(added)])


@command.command("list")
@_server
@options.as_json
def list_faults(control: str | None, as_json: bool) -> None:
    """Show the faults, and any trouble of the server's own."""
    status = _client(control).status()
    lines = [*map(_fault_line, status.faults)] or ["No faults."]
    lines += ["Stopped: no fault can fire until `replay control resume`."] * status.stopped
    _print(status.model_dump() if as_json else None, [*lines, *status.notices])


@command.command("remove")
@click.argument("fault_id", type=click.IntRange(1), metavar="ID")
@_server
def remove(fault_id: int, control: str | None) -> None:
    """Switch one fault off."""
    _print(None, [f"Removed {_client(control).remove(fault_id).order.spec}."])


@command.command("resume")
@_server
def resume(control: str | None) -> None:
    """Allow faults again after `replay stop`."""
    _print(None, ["Faults are allowed again.", *map(_fault_line, _client(control).resume().faults)])


@command.command("runs")
@_server
@options.as_json
def runs(control: str | None, as_json: bool) -> None:
    """Show the recent runs."""
    from replay.traffic.text import counted, one_line

    found = _client(control).runs()
    states = [f"{run.state} ({run.verdict})" if run.verdict else run.state for run in found]
    width = max(map(len, states), default=0)
    lines = [
        f"{state:<{width}}  {one_line(run.name, 40):<40} {run.duration:7.1f} s  "
        f"{counted(run.requests, 'request')}, {counted(len(run.faults), 'fault')}"
        + (f"\n  {one_line(run.reason, 300)}" if run.verdict and run.fails is not False else "")
        for state, run in zip(states, found, strict=True)
    ]
    _print(list(map(asdict, found)) if as_json else None, lines or ["No runs yet."])


def _client(control: str | None) -> "ControlClient":
    from replay.staging.control.client import ControlClient

    return ControlClient.find(control)


def _fault_line(fault: "FaultStatus") -> str:
    order = fault.order
    left = f", {fault.seconds_left:.0f} s left" if fault.state == "active" else ""
    limits = "" if order.is_unlimited else f" of {order.budget}{left}"
    return f"{fault.id}  {fault.state}  {order.spec}  ({order.scope}; fired {fault.firings}{limits})"


def _print(document: object, lines: list[str]) -> None:
    """The document as JSON, unless it is None."""
    import json

    from replay.traffic.text import printable

    click.echo(printable("\n".join(lines)) if document is None else json.dumps(document, indent=2))
