"""The options for what happens past the end of a recording."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from replay.cli.options import together

_OF_LIVE = ("model_url", "model", "max_calls", "max_tokens", "max_cost", "price")
_with_options = together(
    click.option(
        "--live", is_flag=True, help="Send new model requests to a real model. Tools stay replayed."
    ),
    click.option("--model-url", metavar="URL", help="With --live: ask this base URL, not the agent's host."),
    click.option("--model", metavar="NAME", help="With --live: ask for this model, not the agent's."),
    click.option("--max-calls", type=int, metavar="N", help="The most live calls in all; 200 by default."),
    click.option("--max-tokens", type=int, metavar="N", help="The most live tokens; 1,000,000 by default."),
    click.option("--max-cost", type=float, metavar="USD", help="The most dollars to spend; 2 by default."),
    click.option("--price", metavar="IN,OUT", help="Dollars for a million tokens; 0,0 for a local model."),
    click.option(
        "--continuations", metavar="DIR", help="Where live answers are kept; by default beside FILE."
    ),
    click.option(
        "--aligned", is_flag=True, help="Play the recorded answers on regardless: tests code alone."
    ),
    click.option(
        "--no-stand-in",
        "stand_in",
        flag_value=False,
        default=True,
        help="Leave new questions undecided.",
    ),
)
samples = click.option(
    "--samples", default=1, metavar="N", help="Try N live answers, against as many for the baseline."
)


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options. `--live` and those that go with it reach the command as one argument, `live`."""

    @wraps(command)
    def gathered(*, live: bool, **rest: Any) -> None:
        from replay.cli.output import tell
        from replay.runner.fallback.options import Live, parse_price

        given = {name: value for name in _OF_LIVE if (value := rest.pop(name)) is not None}
        if "price" in given:
            given["price"] = parse_price(given["price"])
        leave = Live(**given)
        if given and not live:
            unused = ", ".join(f"--{name.replace('_', '-')}" for name in given)
            tell(f"Warning: without --live no model is asked, so this is unused: {unused}.")
        command(live=live and leave, **rest)

    return _with_options(gathered)
