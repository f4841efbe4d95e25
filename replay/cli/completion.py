"""What the shell offers for the values of options."""

import click


def fault_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from replay.faults.registry import catalogue

    return sorted(name for name in catalogue() if name.startswith(typed.lower()))


def verdict_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """The last one of a list with commas."""
    from replay.judge.verdict import Verdict

    earlier, comma, last = typed.rpartition(",")
    names = [name for name in (*Verdict, "none") if name not in earlier.split(",")]
    return [f"{earlier}{comma}{name}" for name in names if name.startswith(last.lower())]
