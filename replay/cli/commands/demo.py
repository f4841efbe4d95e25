import click


@click.command("demo")
@click.option("--keep", metavar="DIR", help="Leave the refund cassette and its two agents in DIR.")
def command(keep: str | None) -> None:
    """See the whole job on a bundled agent, with no key or network.

    Records a refund agent against a scripted model and shop, damages the recording in a few ways,
    shows the harm, and shows a fixed agent passing. Then it catches damage to a file, which stays
    whole, and ends with a short campaign.
    """
    from pathlib import Path
    from textwrap import indent

    from replay.demo.tour import DemoFailed, tour

    try:
        for beat in tour(None if keep is None else Path(keep)):
            if beat.kind == "narration":
                click.secho(indent(beat.text, "# ") + "\n", fg="cyan")
            elif beat.kind == "command":
                click.secho(f"$ {beat.text}", bold=True)
            else:
                click.echo(f"{beat.text}\n")
    except DemoFailed as failure:
        raise click.ClickException(f"the demo failed. {failure} Its output is above.") from failure
