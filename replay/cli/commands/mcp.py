import os

import click

from replay.errors import ReplayError


@click.command("mcp", context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The server's name in the cassette. By default, its script or package.")
@click.argument("server", nargs=-1, required=True, metavar="-- SERVER_CMD")
def command(name: str | None, server: tuple[str, ...]) -> None:
    """Wrap a stdio MCP server, so that its traffic is recorded and replayed.

    Give this to the MCP client as the server's command. Outside a run it only starts the server. During
    replay the server is never started.
    """
    from replay.agent.runs import current_run

    try:
        run = current_run()
    except LookupError as error:
        raise ReplayError(
            f"this is part of a run that left no note in {error}, so the server was not started. "
            "Make that folder yours alone, or pass REPLAY_PROXY_PORT and REPLAY_RECORDING_PORT to the server."
        ) from None
    try:
        if run is None:
            _become(server)
            return
        from replay.agent.stdio import Recorded, Replayed, server_name

        name = name or server_name(server)
        status = Recorded(run, name).serve(server) if run.is_recording else Replayed(run, name).serve()
    except ConnectionError:
        raise ReplayError("the run that this MCP server is part of has ended.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ReplayError(f"cannot start the MCP server {server[0]!r}: {cause}. Check its command.") from None
    # A thread may still be waiting on the client.
    os._exit(status)


def _become(server: tuple[str, ...]) -> None:
    if os.name == "posix":
        os.execvp(server[0], server)
    import shutil
    import subprocess

    raise click.exceptions.Exit(subprocess.call([shutil.which(server[0]) or server[0], *server[1:]]))
