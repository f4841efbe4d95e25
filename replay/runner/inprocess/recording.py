"""Records a function. It stays in this process, on the caller's thread, since what it does is real."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from replay.agent.tool import Run
from replay.runner.backing.recording import really_running
from replay.runner.inprocess.calling import Work, called
from replay.runner.inprocess.connections import drop_idle_connections, noting_use
from replay.runner.inprocess.routing import routed
from replay.runner.keeping import Keeping
from replay.runner.proxy.authority import Authority
from replay.runner.proxy.recording.destination import Destination
from replay.runner.proxy.recording.process import Plan, RecordingProxy
from replay.runner.proxy.recording.route import Route
from replay.runner.record import Recording, settle
from replay.settings.services import Service
from replay.store.files import AnyPath
from replay.traffic.text import listed


def record_call(
    work: Work,
    output: AnyPath,
    given: Sequence[str],
    upstream_ca: AnyPath | None,
    services: Mapping[str, Service],
) -> Recording:
    """`given` stands for a command's arguments. What the function raises is raised, and nothing is saved."""
    environment, authority = dict(os.environ), Authority.load()
    route, destination = Route.of(environment, upstream_ca), Destination.choose(output)
    plan = Plan(destination.draft, authority.folder, route, tuple(given), environment, False, os.getpid())
    ports = [each.port for each in services.values()]
    drop_idle_connections()
    with Keeping(destination, None, environment) if services else nullcontext() as keeping:
        with (
            really_running(services, None, environment, keeping) as stop_services,
            noting_use() as bypassed,
            RecordingProxy.open(plan) as proxy,
        ):
            try:
                with routed(Run(proxy.port, is_recording=True), authority.bundle_file(), ports):
                    outcome, error = called(work)
                warnings = stop_services()
                report = proxy.finish(outcome, keeping.start_with(()) if keeping else None)
                if error:
                    raise error
            except BaseException:
                destination.discard()
                raise
            finally:
                drop_idle_connections()  # They lead to a proxy that is about to end.
        recording = settle(destination, outcome, replace(report, notes=(*report.notes, *warnings)), keeping)
    warning = (
        f"What was sent to {listed(bypassed)} is not in the cassette, since that connection was open before "
        "the call. If the agent sent it, connect inside the function, or use `replayer.run`."
    )
    return replace(recording, warnings=(*recording.warnings, warning)) if bypassed else recording
