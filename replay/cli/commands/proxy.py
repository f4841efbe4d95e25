from typing import Any

import click
from click.core import ParameterSource

from replay.cli import options
from replay.cli.help import Grouped

_NEEDS = {
    "audit": ("policies", "--policy FILE"),
    "inbound_port": ("inbound", "--inbound URL"),
    **dict.fromkeys(("sample", "max_disk", "personal"), ("record", "--record FOLDER")),
}


@click.command("proxy", cls=Grouped)
@click.option(
    "--rules", metavar="FILE", help="The faults, and how far they may reach. Reloaded when it changes."
)
@options.listening
@click.option("--reverse", metavar="URL", help="Be the base URL for this upstream, and not a forward proxy.")
@click.option(
    "--allow-host", "allowed_hosts", multiple=True, metavar="HOST", help="Let faults touch this host."
)
@click.option("--upstream-ca", metavar="PEM", help="Also trust this CA when verifying upstream servers.")
@options.control
@click.option(
    "--policy", "policies", multiple=True, metavar="FILE", help="Deny the tool calls that it denies."
)
@click.option("--audit", metavar="FILE", help="Append each policy decision to this JSON Lines file.")
@click.option("--record", metavar="FOLDER", help="Write one cassette for each run.")
@click.option(
    "--sample",
    type=click.FloatRange(0, 100),
    default=100,
    metavar="PERCENT",
    help="Record only this share of runs.",
)
@click.option(
    "--max-disk", default="1GB", metavar="SIZE", help="The oldest recordings go past this; 1GB by default."
)
@click.option("--personal", is_flag=True, help="Also replace e-mail addresses, phone and card numbers.")
@click.option(
    "--inbound", metavar="URL", help="The agent's own service, so that requests to it are recorded."
)
@click.option(
    "--inbound-port", type=options.PORT, default=0, metavar="N", help="Where those requests arrive."
)
@options.idle
@options.otlp
@options.seed
@options.config_file
def command(host: str, control_name: tuple[str, ...], max_disk: str, **given: Any) -> None:
    """Put faults on live traffic, enforce a policy on it, or record it.

    Runs until it is interrupted. `replay control` changes its faults, and `replay stop` ends them all.
    """
    from replay.cli.output import tell
    from replay.staging.control.access import Access
    from replay.staging.live.archive import read_size
    from replay.staging.live.service import ProxyPlan
    from replay.staging.live.standalone import run_proxy

    context = click.get_current_context()
    for name, (needed, flag) in _NEEDS.items():
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT and not given[needed]:
            raise click.UsageError(f"--{name.replace('_', '-')} does nothing without {flag}.")
    plan = ProxyPlan(Access.from_environment(host, control_name), max_disk=read_size(max_disk), **given)
    run_proxy(plan, tell)
