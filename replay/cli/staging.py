"""The options that put a running agent in the place of a command."""

from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from replay.cli.help import Unranged
from replay.cli.options import together

if TYPE_CHECKING:
    from replay.runner.replaying import Agent

options = together(
    click.option("--to", metavar="URL", help="In place of CMD: a service that is running, as in staging."),
    click.option(
        "--port",
        cls=Unranged,
        type=click.IntRange(1, 65535),
        default=8080,
        metavar="N",
        help="With --to: where it sends its own requests; 8080 by default.",
    ),
    click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="With --to: where Replay listens."),
)
_FOR_COMMANDS = ("workers", "scheduler")


def subject_of(agent: tuple[str, ...], given: Any) -> "Agent":
    """The command, or the running service. Takes the options above out of `given`."""
    from dataclasses import replace

    from replay.api.options import agent_of

    context = click.get_current_context()
    to, port, host = (given.pop(name) for name in ("to", "port", "host"))
    if to is None:
        for name in ("port", "host"):
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                raise click.UsageError(f"--{name} does nothing without --to URL.")
        if not agent:
            raise click.UsageError(
                "There is no command to run. Put it after `--`, as in `-- python agent.py`."
            )
        return agent_of(agent, given)
    if agent:
        raise click.UsageError("Give either --to URL or a command, and not both.")
    for name in _FOR_COMMANDS:
        if context.params.get(name) not in (None, 1):
            raise click.UsageError(
                f"--{name} cannot go with --to, since a running agent takes one run at a time."
            )
    from replay.staging.control.access import Access
    from replay.staging.running_agent import RunningAgent

    running = RunningAgent(to, port, Access.from_environment(host))
    given.update(workers=1, plain=True)
    return replace(agent_of((), given), contain=False, running=running)
