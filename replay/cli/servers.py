"""The options that `replay serve` and `replay proxy` share."""

import click

from replay.cli.options import together

PORT = click.IntRange(0, 65535)

listening = together(
    click.option("--port", type=PORT, default=8080, metavar="N", help="8080 by default; 0 for a free one."),
    click.option(
        "--host", default="127.0.0.1", help="Where to listen. Beyond loopback, $REPLAY_TOKEN is needed."
    ),
)
control = together(
    click.option("--control-port", type=PORT, default=0, metavar="N", help="By default a free one."),
    click.option("--control-name", multiple=True, metavar="NAME", help="A host name of the control port."),
)
idle = click.option(
    "--idle",
    type=click.FloatRange(0, 86400, min_open=True),
    default=30,
    metavar="S",
    help="A run is over once it has been quiet this long; 30 by default.",
)
otlp = click.option("--otlp", metavar="URL", help="Send a trace of each run to this OTLP/HTTP receiver.")
