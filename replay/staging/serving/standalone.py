"""`replay serve`: proxy and base URL on one port."""

import asyncio
import shlex
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from replay.errors import ReplayError
from replay.runner.proxy.authority import Authority
from replay.runner.proxy.recording.route import TRUST_VARIABLES
from replay.runner.proxy.server.channels import Answer
from replay.runner.proxy.server.connection import Peer, Services, serving
from replay.runner.proxy.server.turns import Turns
from replay.staging.control.access import url_of
from replay.staging.control.transport import TOKEN_VARIABLE
from replay.staging.serving.responder import ServePlan
from replay.staging.serving.service import Service
from replay.traffic.collector import settle_collector
from replay.traffic.http import Request, Response
from replay.traffic.wire.http1 import Transmission, transmission

_MOST_TRANSMISSIONS = 512
_LARGEST_KEPT = 256 * 1024


def run_server(plan: ServePlan, port: int, tell: Callable[[str], None]) -> None:
    """Returns after SIGINT or SIGTERM."""
    host = plan.access.host
    service, authority = Service(plan, tell), Authority.load()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ReplayError(f"cannot listen on {host}:{port}. Is the port in use? Choose another.") from error

    def respond(request: Request, peer: Peer) -> Answer:
        try:
            return service.responder.respond(request, peer)
        except Exception as error:  # noqa: BLE001
            # One request must not end the other clients' runs. The error's text could quote a secret.
            notice = f"Replay could not handle a request ({type(error).__name__})."
            service.responder.notices.append(notice)
            return Response.of_json(500, {"error": notice})

    async def serve() -> None:
        loop, ending = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(ending.set))
        services = Services(
            respond,
            authority.server_context,
            transmit=_Transmissions().of,
            turns=Turns(),
            guard=service.responder.access.turned_away,
        )

        def complain() -> None:
            service.responder.notices.append("Replay could not handle a connection, and closed it.")

        with closing(service):
            async with serving(listener, services, complain):
                control = service.start(url_of(host, listener.getsockname()[1]))
                tell("\n".join(_directions(service.url, control, authority.ca_file, plan)))
                settle_collector()
                await ending.wait()

    with listener:
        asyncio.run(serve())


def _directions(url: str, control: str, ca_file: Path, plan: ServePlan) -> Iterator[str]:
    login = f"NAME:${TOKEN_VARIABLE}@" if plan.access.token else ""
    proxy = url.replace("//", f"//{login}")
    yield f"Serving {', '.join(plan.files)} at {url}"
    yield f"As a base URL: {url}/v1, or {url}/run/NAME/v1 for a run with its own verdict"
    yield f"As a proxy, whose CA is {ca_file}:"
    yield from (f"  export {name}={proxy} {name.lower()}={proxy}" for name in ("HTTP_PROXY", "HTTPS_PROXY"))
    yield "  export NO_PROXY= no_proxy="
    yield from (f"  export {name}={shlex.quote(str(ca_file))}" for name in TRUST_VARIABLES)
    yield f"Dashboard and control API: {control}"


class _Transmissions:
    """Most answers are the recorded object itself, whose bytes need working out only once."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, str, str, bool], tuple[Response, Transmission]] = {}

    def of(self, response: Response, method: str, codings: str, chunking: bool) -> Transmission:
        key = (id(response), method, codings, chunking)
        if known := self._known.get(key):
            return known[1]
        made = transmission(response, method, codings, chunking)
        if sum(len(data) for _, data in made.writes) <= _LARGEST_KEPT:
            if len(self._known) >= _MOST_TRANSMISSIONS:
                self._known.clear()
            # Holding the response keeps its id from going to another.
            self._known[key] = response, made
        return made
