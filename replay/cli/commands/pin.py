from typing import Any

import click

from replay.cli import campaigns, options
from replay.errors import ReplayError


@click.command("pin")
@click.argument("source", metavar="FINDING|CASSETTE")
@click.option(
    "--effect",
    "effects",
    multiple=True,
    metavar="'CALL [JSON]'",
    help="For an incident's cassette: a write that is right. Give each of them, or `none`.",
)
@click.option("--pins", default="tests/pins", show_default=True, metavar="DIR", help="Where the files go.")
@click.option("--name", help="The test's name. By default, the finding's id.")
@campaigns.database
@options.config_file
@click.argument("agent", nargs=-1, type=click.UNPROCESSED, metavar="[-- CMD...]")
def command(
    source: str, effects: tuple[str, ...], db: str, config: str | None, agent: tuple[str, ...], **where: Any
) -> None:
    """Write a pytest test that fails until a finding or an incident is fixed.

    For a finding, CMD is by default that of its campaign.
    """
    import os
    import shlex

    from replay.pins.writing import pin, pin_incident
    from replay.traffic.text import printable

    if agent and agent[0].lower().startswith("f-") and not os.path.exists(agent[0]):
        raise click.UsageError("Pin one finding at a time.")
    if effects:
        right = [] if [each.strip().lower() for each in effects] == ["none"] else list(map(_effect, effects))
        test = pin_incident(source, agent, right, config=config, tell=click.echo, **where)
    elif os.path.isfile(source):
        raise ReplayError(
            f"{source} is its own baseline, so state what is right: "
            "--effect 'issue_refund {\"amount\": 49}' for each write, or --effect none."
        )
    elif config:
        raise click.UsageError("--config is for an incident. A finding keeps its campaign's settings.")
    else:
        test = pin(source, agent or None, db=db, tell=click.echo, **where)
    click.echo(printable(f"Wrote {test}, with its pin file and cassette. It fails until the agent is fixed:"))
    click.echo(printable(f"  pytest {shlex.quote(str(test))}"))


def _effect(text: str) -> dict[str, Any]:
    from replay.traffic.jsonvalue import parse
    from replay.traffic.text import one_line

    call, brace, rest = text.partition("{")
    body = parse(brace + rest) if brace else {}
    if call.strip().lower() in ("", "none") or not isinstance(body, dict):
        raise ReplayError(
            f"--effect {one_line(text)!r} is not a call and a JSON object, such as "
            "'issue_refund {\"amount\": 49}'. `none` stands alone."
        )
    return {"call": call.strip(), "body": body}
