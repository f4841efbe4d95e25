import os

import click

from replay.cli import options
from replay.cli.help import Grouped
from replay.errors import ReplayError

_SIGNAL_BASE = 128


@click.command("record", cls=Grouped, context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="The cassette to write. For a service, FOLDER/ gets one for each conversation.",
)
@click.option("--upstream-ca", metavar="PEM", help="Also trust this CA when verifying upstream servers.")
@click.option("--personal", is_flag=True, help="Also replace e-mail addresses, phone and card numbers.")
@click.option("--no-start", is_flag=True, help="Do not keep the files that CMD changes, as they were before.")
@click.option("--update", is_flag=True, help="Record FILE again, and carry its pins over.")
@click.option("--pins", metavar="DIR", help="Where --update looks for pins, in place of tests/pins.")
@click.option(
    "--inbound", metavar="URL", help="CMD is a service that listens here. Ctrl-C ends the recording."
)
@click.option(
    "--inbound-port", type=options.PORT, metavar="N", help="Where its clients are to send their requests."
)
@options.config_file
@options.agent_command
def command(
    output: str,
    upstream_ca: str | None,
    personal: bool,
    no_start: bool,
    update: bool,
    pins: str | None,
    inbound: str | None,
    inbound_port: int | None,
    config: str | None,
    agent: tuple[str, ...],
) -> None:
    """Run CMD through a proxy and record its traffic.

    Secrets are redacted before anything is written. Exits as CMD did, or with 1 if a pin no longer fits.
    """
    from replay.runner.record import record
    from replay.runner.service.folder import has_clients_at_once, is_folder, split_file, whole_file
    from replay.store.cassettes import load
    from replay.store.pins import DEFAULT_PINS, PinFiles
    from replay.store.settings import load_settings
    from replay.traffic.text import counted, printable

    def tell(line: str) -> None:
        click.echo(printable(line), err=True)

    if pins is not None and not update:
        raise click.UsageError("--pins goes with --update.")
    if inbound_port is not None and inbound is None:
        raise click.UsageError("--inbound-port does nothing without --inbound URL.")
    if pins is not None and not os.path.isdir(pins):
        raise ReplayError(f"--pins {pins} is no folder. Check the path.")
    splits = inbound is not None and is_folder(output)
    if splits and update:
        raise click.UsageError("--update records one cassette again, so -o must name a file.")
    pinned: list[PinFiles] = []
    if update:
        from replay.pins.carrying import carry, pins_of

        # Both are read first, so that a mistake costs no real run.
        earlier = load(output)
        personal = bool(earlier.salt) or personal
        if earlier.inbound and inbound is None:
            raise ReplayError(f"{output} is the recording of a service. Give --inbound again.")
        pinned = pins_of(output, pins or DEFAULT_PINS)
    recording = record(
        agent,
        whole_file(output) if splits else output,
        upstream_ca=upstream_ca,
        personal=personal,
        keep_start=not no_start,
        services=load_settings(config).services,
        inbound=inbound,
        inbound_port=inbound_port or 0,
        by_context=splits,
    )
    if splits:
        for line in split_file(recording.path):
            tell(line)
    else:
        visits = f" and {counted(len(recording.cassette.inbound), 'inbound request')}" * bool(inbound)
        tell(
            f"Recorded {counted(len(recording.cassette.exchanges), 'exchange')}{visits} in {recording.path}."
        )
        if recording.start_file:
            private = (
                "git is set to ignore it" if recording.is_hidden_from_git else "do not commit or share it"
            )
            tell(
                f"{recording.start_file} holds the changed files as they were. It is not redacted: {private}."
            )
    if not splits and has_clients_at_once(recording.cassette):
        tell("Clients were served at once. With `-o FOLDER/`, each conversation gets a cassette of its own.")
    for line in recording.warnings:
        tell(line)
    assert recording.cassette.outcome
    status = recording.cassette.outcome.exit_code
    if update and not os.path.samefile(recording.path, output):
        tell("No pin was changed.")
        status = status or 1
    elif update and not pinned:
        tell(f"No pin in {pins or DEFAULT_PINS} was made on {output}.")
    elif update:
        for each in (carry(files, recording.cassette, agent) for files in pinned):
            tell(f"{'Carried over' if each.fits else 'No longer fits:'} {each.files.pin}\n  {each.detail}")
            status = status if each.fits else 1
    raise click.exceptions.Exit(status if status >= 0 else _SIGNAL_BASE - status)
