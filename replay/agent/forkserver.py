"""A supervisor inside the agent's own interpreter, which forks each run with the libraries loaded.

It takes over during start-up, before the interpreter has looked at its script or where `advancing` stops it.
In each fork start-up goes on. So the interpreter itself runs the agent, prints its traceback and sets its
exit status.
"""

from __future__ import annotations

import gc
import os
import socket
import sys

from . import advancing, channel, sharing, supervisor, waits, warming
from .clock import Clock
from .leaving import Exit


def serve(descriptors: str, proxy_port: int, ca_file: str) -> None:
    """`descriptors` are the control socket's, then those of the namespace's taps."""
    server = os.getpid()
    try:
        _serve([int(fd) for fd in descriptors.split()], proxy_port, ca_file)
    except BaseException:
        if os.getpid() == server:
            os._exit(0)  # Or start-up would go on, and run the whole agent here.
        raise


def _serve(descriptors: list[int], proxy_port: int, ca_file: str) -> None:
    with open(os.devnull, "r+b") as nowhere:
        for stream in range(3):
            os.dup2(nowhere.fileno(), stream)
    for fd in descriptors:
        os.set_inheritable(fd, False)
    control, *taps = [socket.socket(fileno=fd) for fd in descriptors]
    (_, profile, contained), _ = channel.receive(control)

    leaving = Exit()
    clock = Clock()
    waits.install(clock, (proxy_port, *profile["service_ports"]))
    gc.disable()
    try:
        generators = warming.load_libraries(profile)
    except warming.Unforkable as refusal:
        channel.send(control, ("unforkable", *refusal.args))
        raise
    if contained:
        warming.cheapen_tls(ca_file)
    warming.warm(profile)
    warming.shake_hands(ca_file, profile["leaf"])
    warming.compile_ahead(profile["sources"])
    sys.stdout.flush()
    sys.stderr.flush()
    leaving.keep_loaded_modules()
    sharing.share_heap()
    gc.enable()

    def serve_runs() -> None:
        sharing.gather_pages()
        channel.send(control, ("ready",))
        link, page = supervisor.fork_runs(control, taps)
        clock.connect(link, page)
        for generator in generators:
            generator.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()

    if profile["advances"]:
        advancing.advance(serve_runs, generators)
    else:
        serve_runs()
