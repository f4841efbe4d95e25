"""The `replay` command."""

import gc
import os
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from replay.cli import commands
from replay.cli.help import write_commands
from replay.cli.process_list import hide_agent_command
from replay.cli.streams import prepare_streams
from replay.errors import ReplayError, did_you_mean

BAD_INPUT = 2
INTERRUPTED = 130
_FAULT = re.compile(r"[\w*]+\.[\w*]+([@,].*)?", re.DOTALL)
_WITH_WORKERS = ("test", "sweep", "compare")
_FILE_SUFFIXES = (".cassette", ".py", ".js", ".sh")


def _with_options_repeated(words: Sequence[str]) -> list[str]:
    """`--fault A B` and `--policy A B`, which click would take only as a repeated option."""
    result: list[str] = []
    for index, word in enumerate(words):
        if word == "--":
            return [*result, *words[index:]]
        option = result[-2] if len(result) > 1 else ""
        is_fault = _FAULT.fullmatch(word) and not word.endswith(_FILE_SUFFIXES) and not os.path.exists(word)
        is_policy = word.lower().endswith((".yaml", ".yml", ".json")) and not word.startswith("-")
        if (option == "--fault" and is_fault) or (option == "--policy" and is_policy):
            result.append(option)
        result.append(word)
    return result


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(commands.__path__[0])
        return sorted(name[:-3].rstrip("_") for name in files if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, names)}")
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"{commands.__name__}.{module}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _WITH_WORKERS and os.name == "posix" and not ctx.resilient_parsing:
            from replay.campaign.starter import starting_ahead

            ctx.with_resource(starting_ahead())
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        found = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        write_commands(formatter, {name: command for name, command in found.items() if command})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _with_options_repeated(args))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ReplayError as error:
            from replay.traffic.text import printable

            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(BAD_INPUT)
        except MemoryError:
            click.echo("Error: there is not enough memory for this input.", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="replay-agents", prog_name="replay")
def cli() -> None:
    """Record an AI agent's traffic, mutate it, replay it, and see where the agent does harm.

    `replay COMMAND --help` tells more. Exit status: 0 nothing to report, 1 findings, 2 bad usage or
    input, 3 the baseline itself does not replay, or most of a campaign is undecided.
    """


def main() -> None:
    prepare_streams()
    hide_agent_command()
    # Most objects of a short command are classes and functions, which the collector would walk in vain.
    gc.set_threshold(20_000)
    cli(prog_name="replay")
