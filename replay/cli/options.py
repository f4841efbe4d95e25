"""Options and arguments that several commands share. Each is named as in `replay.api.options`."""

from collections.abc import Callable
from typing import Any

import click

from replay.cli.help import Unranged


def together[F: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator for several options, which the help lists in this order."""

    def decorated(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorated


def _fault_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from replay.faults.registry import catalogue

    return sorted(name for name in catalogue() if name.startswith(typed.lower()))


def _verdict_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """What the shell offers for the last one of a list with commas."""
    from replay.judge.verdict import Verdict

    earlier, comma, last = typed.rpartition(",")
    names = [name for name in (*Verdict, "none") if name not in earlier.split(",")]
    return [f"{earlier}{comma}{name}" for name in names if name.startswith(last.lower())]


def fault_option[F: Callable[..., Any]](text: str) -> Callable[[F], F]:
    return click.option(
        "--fault", "faults", multiple=True, metavar="SPEC", help=text, shell_complete=_fault_names
    )


agent_command = click.argument("agent", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- CMD...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
config_file = click.option("--config", metavar="FILE", help="Settings to use in place of ./replay.yaml.")
fail_on = click.option(
    "--fail-on",
    multiple=True,
    metavar="VERDICT,...",
    help="The verdicts that give exit status 1, or `none`.",
    shell_complete=_verdict_names,
)
faults = fault_option("NAME[@TARGET][,key=value...]. May be repeated.")
seed = click.option(
    "--seed",
    cls=Unranged,
    type=click.IntRange(0, 2**63 - 1),
    default=0,
    metavar="N",
    help="Seeds every random choice.",
)
timeout = click.option(
    "--timeout",
    cls=Unranged,
    type=click.FloatRange(0, 10**7, min_open=True),
    metavar="S",
    help="Seconds until a run counts as a hang. By default 30, plus three times the recording's length.",
)
contain = click.option(
    "--no-contain",
    "contain",
    is_flag=True,
    callback=lambda _context, _option, is_given: not is_given,
    help="Let the agent change real files and reach the network.",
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
PORT = click.IntRange(0, 65535)
listening = together(
    click.option("--port", type=PORT, default=8080, metavar="N", help="8080 by default; 0 for a free one."),
    click.option(
        "--host", default="127.0.0.1", help="Where to listen. Beyond loopback, $REPLAY_TOKEN is needed."
    ),
)
control = together(
    click.option("--control-port", type=PORT, default=0, metavar="N", help="By default a free one."),
    click.option("--control-name", multiple=True, metavar="NAME", help="A host name of the control port."),
)
idle = click.option(
    "--idle",
    type=click.FloatRange(0, 86400, min_open=True),
    default=30,
    metavar="S",
    help="A run is over once it has been quiet this long; 30 by default.",
)
otlp = click.option("--otlp", metavar="URL", help="Send a trace of each run to this OTLP/HTTP receiver.")
