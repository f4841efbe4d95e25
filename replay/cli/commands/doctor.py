import click

from replay.cli import options


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=30,
    metavar="S",
    help="Seconds before the agent is ended; 30 by default.",
)
@click.option("--allow-uncontained", is_flag=True, help="Run the agent even where it cannot be contained.")
@options.config_file
@options.agent_command
def command(timeout: float, allow_uncontained: bool, config: str | None, agent: tuple[str, ...]) -> None:
    """Tell why an agent's traffic is not being caught.

    Runs the agent contained and answers each request with an error, so no upstream is contacted.
    Exits with 0 if its traffic is caught, and 1 if not.
    """
    import asyncio
    import math
    import os

    from replay.runner.doctor import diagnose
    from replay.store.settings import load_settings
    from replay.traffic.text import printable

    if math.isnan(timeout):
        raise click.BadParameter("nan is not a number of seconds.", param_hint="--timeout")
    services = load_settings(config).services
    found = asyncio.run(
        diagnose(
            agent, env=os.environ, timeout=timeout, allow_uncontained=allow_uncontained, services=services
        )
    )
    lines = [f"CAUGHT  requests to {', '.join(found.hosts)}"] if found.hosts else []
    for problem in found.problems:
        lines += [f"MISSED  {problem.summary}", f"  fix   {problem.fix}"]
    lines += [f"NOTE    {remark}" for remark in found.remarks]
    click.echo(printable("\n".join(lines)))
    click.get_current_context().exit(0 if found.caught else 1)
