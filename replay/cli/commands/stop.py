import click

from replay.errors import ReplayError


@click.command("stop")
@click.option("--control", metavar="URL", help="Stop only this server, which may be on another machine.")
def command(control: str | None) -> None:
    """Switch off every fault of your running proxies and servers.

    Traffic goes on. Faults stay off, across reloads and restarts, until `replay control resume`.
    """
    from replay.staging.control.kill_switch import stop_at, stop_everything

    if control:
        stop_at(control)
        click.echo(f"Stopped all faults at {control}.")
        return
    stoppings = stop_everything()
    for each in stoppings:
        where = f"the {'proxy' if each.entry.kind == 'proxy' else 'server'} at {each.entry.url}"
        if not each.trouble:
            click.echo(f"Stopped all faults of {where}.")
        elif each.is_marked:
            click.echo(
                f"Marked {where} as stopped, which it heeds by itself. It did not confirm: {each.trouble}"
            )
    if failed := [each for each in stoppings if each.trouble and not each.is_marked]:
        raise ReplayError(f"could not stop process {failed[0].entry.pid}: {failed[0].trouble}")
    if not stoppings:
        click.echo("No proxy or server of yours is running here. For another, pass --control URL.")
