import click

from replay.cli import options


@click.command("faults")
@click.argument("name", required=False)
@options.as_json
def command(name: str | None, as_json: bool) -> None:
    """List the faults, or describe one."""
    from replay.cli.output import present
    from replay.faults.registry import catalogue, fault_named
    from replay.report.catalogue import catalogue_lines, fault_json, fault_lines

    faults = [fault_named(name)] if name else list(catalogue().values())
    lines = fault_lines(faults[0]) if name else catalogue_lines(faults)
    present(as_json, lambda: [fault_json(fault) for fault in faults], lines)
