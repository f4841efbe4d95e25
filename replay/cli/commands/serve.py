import click

from replay.cli import options, servers


@click.command("serve")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@servers.listening
@options.faults
@click.option("--paced", is_flag=True, help="Answer with the recorded timing, and not at full speed.")
@servers.idle
@servers.control
@servers.otlp
@options.seed
@options.config_file
def command(
    files: tuple[str, ...],
    port: int,
    host: str,
    faults: tuple[str, ...],
    paced: bool,
    idle: float,
    control_port: int,
    control_name: tuple[str, ...],
    otlp: str | None,
    seed: int,
    config: str | None,
) -> None:
    """Serve cassettes to any number of clients, as a proxy and a base URL.

    Runs until it is interrupted. Nothing is ever sent upstream.
    """
    from replay.cli.output import tell
    from replay.staging.control.access import Access
    from replay.staging.serving.responder import ServeOptions
    from replay.staging.serving.service import ServePlan
    from replay.staging.serving.standalone import run_server

    serving = ServeOptions(Access.from_environment(host, control_name), paced, idle)
    run_server(ServePlan(files, faults, serving, seed, config, control_port, otlp), port, tell)
