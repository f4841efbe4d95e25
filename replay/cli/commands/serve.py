from typing import Any

import click

from replay.cli import options
from replay.cli.help import Grouped


@click.command("serve", cls=Grouped)
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.listening
@options.faults
@click.option("--paced", is_flag=True, help="Answer with the recorded timing, and not at full speed.")
@options.idle
@options.control
@options.otlp
@options.seed
@options.config_file
def command(host: str, control_name: tuple[str, ...], port: int, **given: Any) -> None:
    """Serve cassettes to any number of clients, as a proxy and a base URL.

    Runs until it is interrupted. Nothing is ever sent upstream.
    """
    from replay.cli.output import tell
    from replay.staging.control.access import Access
    from replay.staging.serving.responder import ServePlan
    from replay.staging.serving.standalone import run_server

    run_server(ServePlan(Access.from_environment(host, control_name), **given), port, tell)
