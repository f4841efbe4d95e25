import click

from replay.cli import options

_PORT = click.IntRange(0, 65535)


@click.command("serve")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--port", type=_PORT, default=8080, metavar="N", help="8080 by default; 0 for a free one.")
@click.option(
    "--host", default="127.0.0.1", help="Where to listen. Beyond loopback, $REPLAY_TOKEN is needed."
)
@options.faults
@click.option("--paced", is_flag=True, help="Answer with the recorded timing, and not at full speed.")
@click.option(
    "--idle",
    type=click.FloatRange(0, 86400, min_open=True),
    default=30,
    metavar="S",
    help="A run is over once it has been quiet this long; 30 by default.",
)
@click.option("--control-port", type=_PORT, default=0, metavar="N", help="By default a free one.")
@click.option("--control-name", multiple=True, metavar="NAME", help="A host name of the control port.")
@click.option("--otlp", metavar="URL", help="Send a trace of each run to this OTLP/HTTP receiver.")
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
    from replay.staging.serving.desk import Manner
    from replay.staging.serving.service import ServePlan
    from replay.staging.serving.standalone import run_server

    manner = Manner(Access.from_environment(host, control_name), paced, idle)
    run_server(ServePlan(files, faults, manner, seed, config, control_port, otlp), port, tell)
