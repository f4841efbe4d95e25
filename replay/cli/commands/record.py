"""`replay record`"""

import click

from replay.cli import options

_SIGNAL_BASE = 128


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", required=True, metavar="FILE", help="The cassette to write.")
@click.option("--upstream-ca", metavar="PEM", help="Also trust this CA when verifying upstream servers.")
@click.option("--personal", is_flag=True, help="Also replace e-mail addresses, phone and card numbers.")
@options.agent_command
def command(output: str, upstream_ca: str | None, personal: bool, agent: tuple[str, ...]) -> None:
    """Run CMD through a proxy and record its traffic.

    Secrets are redacted before anything is written. Exits as CMD did.
    """
    from replay.model.text import counted, printable
    from replay.runner.record import record

    recording = record(agent, output, upstream_ca=upstream_ca, personal=personal)
    done = f"Recorded {counted(len(recording.cassette.exchanges), 'exchange')} in {recording.path}."
    for line in (done, *recording.warnings):
        click.echo(printable(line), err=True)
    assert recording.cassette.outcome
    status = recording.cassette.outcome.exit_code
    raise click.exceptions.Exit(status if status >= 0 else _SIGNAL_BASE - status)
