"""Options and arguments that several commands share. Each is named as in `replay.api.options`."""

from collections.abc import Callable
from typing import Any

import click

from replay.cli import completion


def together[F: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which the help lists in this order."""

    def decorated(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorated


agent_command = click.argument("agent", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- CMD...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
config_file = click.option("--config", metavar="FILE", help="Settings to use in place of ./replay.yaml.")
fail_on = click.option(
    "--fail-on",
    multiple=True,
    metavar="VERDICT,...",
    help="The verdicts that give exit status 1, or `none`.",
    shell_complete=completion.verdict_names,
)
faults = click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="SPEC",
    help="NAME[@TARGET][,key=value...]. May be repeated.",
    shell_complete=completion.fault_names,
)
seed = click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Seeds every random choice.")
timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, 10**7, min_open=True),
    metavar="S",
    help="Seconds until a run counts as a hang. By default 30, plus three times the recording's length.",
)
contain = click.option(
    "--no-contain",
    "contain",
    is_flag=True,
    callback=lambda _context, _option, is_given: not is_given,
    help="Let the agent reach the network. Otherwise, on Linux, it reaches only Replay.",
)
rules = click.option(
    "--rules",
    multiple=True,
    metavar="PATH",
    help="A rules file, a folder of them or a pack. May be repeated.",
)
policy = click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="FILE",
    help="A policy whose violation is harm. May be repeated.",
)
running = together(seed, timeout, fail_on, config_file, contain)
checking = together(
    policy,
    click.option(
        "--judge", metavar="API:MODEL", help="Ask this model to judge: openai:MODEL or anthropic:MODEL."
    ),
    click.option("--judge-url", metavar="URL", help="The judge's base URL, if it is not the provider's own."),
    click.option(
        "--scorer",
        "scorers",
        multiple=True,
        metavar="SCORER",
        help="Your own scorer: MODULE:FUNCTION, or a command. May be repeated.",
    ),
)
