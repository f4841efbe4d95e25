"""The sections of `--help`."""

import click

type _Row = tuple[str, str]

COMMANDS = {
    "Start here": "demo record run test",
    "Read the results": "report show diff faults",
    "Keep it fixed, in CI": "pin accept compare merge",
    "Test further": "sweep mutate score policy",
    "Set up an agent": "doctor suggest calibrate mcp schema",
    "Cassettes": "import export redact textconv",
    "Staging and live traffic": "serve proxy drive experiment control stop",
}
# An option means much the same to every command that has it, so one table serves them all.
OPTIONS = {
    "Faults": "--fault --rules --budget --time --fuzz --seed --allow-host",
    "Which traffic": "--tenant --task --run --percent --only-host",
    "How much": "--rate --repeats -k --vary --paraphrases --concurrency --count --duration",
    "Judging": "--fail-on --min-coverage --accepted --policy --audit --judge --judge-url --scorer",
    "Running": "--timeout --no-contain --allow-real-tools --plain",
    "Large campaigns": "--workers --shard --resume --scheduler",
    "Past the end of the recording": "--no-stand-in --aligned --continuations",
    "A real model": "--live --model --model-url --samples --max-calls --max-tokens --max-cost --price",
    "Connections": "--to --port --host --reverse --upstream-ca --inbound --inbound-port",
    "What is kept": "--record --sample --max-disk --personal --no-start",
    "Recording again": "--update --pins",
    "Control and monitoring": "--control --control-port --control-name --idle --otlp",
    "Output": "--html --junit --markdown --coverage --json",
}


class Grouped(click.Command):
    """For a command with many options. Those that the table lacks come first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        rows = {each.opts[-1]: row for each in options if (row := each.get_help_record(ctx))}
        sections, rest = _sorted_into(OPTIONS, rows)
        _write(formatter, {"Options": rest, **sections})


class Unranged(click.Option):
    """Its bounds only keep out nonsense, so the help leaves them out."""

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)
        return extra


def write_commands(formatter: click.HelpFormatter, commands: dict[str, click.Command]) -> None:
    rows = {name: (name, command.get_short_help_str(limit=200)) for name, command in commands.items()}
    sections, rest = _sorted_into(COMMANDS, rows)
    _write(formatter, {**sections, "Other commands": rest})


def _sorted_into(table: dict[str, str], rows: dict[str, _Row]) -> tuple[dict[str, list[_Row]], list[_Row]]:
    """The rows of each section, and those that are in none."""
    rest = dict(rows)
    sections = {
        title: [rest.pop(name) for name in names.split() if name in rest] for title, names in table.items()
    }
    return sections, list(rest.values())


def _write(formatter: click.HelpFormatter, sections: dict[str, list[_Row]]) -> None:
    column = max(len(name) for rows in sections.values() for name, _ in rows)
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl([(name.ljust(column), text) for name, text in rows])
