"""The services of a recording. What they do is real, and their data is kept as it was."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial

from replay.errors import ReplayError
from replay.runner.backing.host import Host, host_maker, is_taken
from replay.runner.keeping import Keeping
from replay.settings.services import Service
from replay.store.files import AnyPath


@contextmanager
def really_running(
    services: Mapping[str, Service], cwd: AnyPath | None, env: Mapping[str, str], keeping: Keeping | None
) -> Iterator[Callable[[], list[str]]]:
    """Yields, once they are ready, what stops them and returns any warnings. They always end cleanly."""
    if not services:
        yield list
        return
    for name, service in services.items():
        if is_taken(service.port):
            raise ReplayError(
                f"the service {name} was not started, since its port {service.port} is taken. If that is "
                "the same server, stop it: Replay runs it itself, to keep its data as it was. "
                f"Otherwise change the port under services.{name} in the settings, and for the agent."
            )
    settings = {
        "cwd": os.path.abspath(cwd or "."),
        "env": dict(env),
        "keeping": keeping and keeping.for_data(),
    }
    with (
        tempfile.TemporaryFile() as spool,
        host_maker() as maker,
        closing(Host(maker, settings, [spool.fileno()])) as host,
    ):
        try:
            for name, service in services.items():
                host.start(name, service)
                host.wait_until_ready(name, service)
        except EOFError:
            raise ReplayError("the process that starts the services was ended. Try again.") from None
        yield partial(_stop, host, services, keeping, spool.fileno())


def _stop(host: Host, services: Mapping[str, Service], keeping: Keeping | None, spool: int) -> list[str]:
    warnings = []
    try:
        for name, service in services.items():
            if service.state and (printed := host.state(name)).status != 0:
                warnings.append(f"No replay can be judged, since {host.trouble(name, service, printed)}")
        if not host.ask("stop")[0]:
            warnings.append("A service did not end when it was asked to, and was killed.")
        if keeping:
            keeping.add_data(host.ask("kept"), spool)
    except EOFError:
        warnings.append("The process that ran the services was ended, so their data was not kept.")
    return warnings
