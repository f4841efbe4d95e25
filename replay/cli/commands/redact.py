import click


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", metavar="OUT", help="Write the clean cassette here and leave FILE as it is.")
@click.option("--personal", is_flag=True, help="Also replace e-mail addresses, phone and card numbers.")
@click.option("--check", is_flag=True, help="Write nothing; exit with 1 if anything would change.")
def command(files: tuple[str, ...], output: str | None, personal: bool, check: bool) -> None:
    """Take secrets out of cassettes, in place.

    The values of secret-named variables in this command's environment are taken out too.
    """
    import os
    import stat

    from replay.cassette.redact.places import changed_places
    from replay.cassette.redact.redactor import Redactor, new_salt
    from replay.cassette.writer import encode
    from replay.store.cassettes import load, refuse_losing_recording
    from replay.store.files import refuse_overwrite, write_atomically
    from replay.store.kinds import CASSETTE
    from replay.traffic.text import counted, printable

    if output is not None and check:
        raise click.UsageError("--check writes nothing, so it takes no -o.")
    if output is not None and len(files) > 1:
        raise click.UsageError("-o takes one FILE. Leave it out to clean several in place.")
    if output:
        refuse_overwrite(output, CASSETTE)
    found = False
    for file in files:
        cassette = load(file)
        if output and cassette.parent:
            refuse_losing_recording(output)
        clean = Redactor(os.environ, cassette.salt or (new_salt() if personal else "")).cassette(cassette)
        places = list(changed_places(cassette, clean))
        found = found or bool(places)
        if check:
            for place in places:
                click.echo(printable(f"{file}: {place}"))
            continue
        # The unreadable end of a file that was cut short may hold anything, so it is dropped.
        if places or output is not None or cassette.cut:
            write_atomically(output or file, encode(clean), stat.S_IMODE(os.stat(file).st_mode))
        done = f"redacted {counted(len(places), 'place')}" if places else "nothing to redact"
        click.echo(printable(f"{output or file}: {done}"))
    if check and found:
        click.echo(f"Run `replay redact{' --personal' * personal} FILE` to clean these places.", err=True)
        raise SystemExit(1)
