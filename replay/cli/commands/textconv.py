import click


@click.command("textconv")
@click.argument("file")
def command(file: str) -> None:
    """Print a cassette as stable text, for `git diff`."""
    import hashlib

    from replay.errors import ReplayError
    from replay.report.stable_text import stable_lines
    from replay.settings.schema import Settings
    from replay.store.cassettes import load
    from replay.store.files import explained
    from replay.trace.build import build_trace

    with explained("read", file), open(file, "rb") as raw:
        digest = hashlib.file_digest(raw, "sha256").hexdigest()
    try:
        # No settings are read, since an old commit must not show otherwise once they change.
        lines = list(stable_lines(build_trace(load(file), Settings())))
    except ReplayError as error:
        # An error would end the whole of `git log -p`, for one bad file in its history.
        lines = [f"SHA-256 {digest}", ascii(f"This file {error.__cause__ or error}")[1:-1]]
    click.echo("\n".join(lines).encode())
