"""The mitmproxy addon that turns flows into exchanges. It knows nothing of files."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from mitmproxy import connection, http
from wsproto.frame_protocol import CloseReason

from replay.runner.proxy.recording.capture import MAX_PIECES, Capture
from replay.runner.proxy.recording.quirks import hang_up, is_interim, mend_framing
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending
from replay.traffic.limits import MAX_BODY_BYTES, MIB


class Sink(Protocol):
    """Where exchanges go. Traffic waits while these run, so they neither block nor raise."""

    def elapsed(self) -> float:
        """Seconds since the run began."""

    def add(self, wire: Exchange, order: int) -> None:
        """Takes an exchange as it crossed the wire: still compressed, and with its secrets."""

    def fail(self, reason: str) -> None:
        """Told when the recording can no longer be whole."""


@dataclass(frozen=True, slots=True)
class _InFlight:
    capture: Capture
    sink: Sink
    order: int


class Recorder:
    """Addons that reroute a request, or answer it themselves, go after this one."""

    def __init__(
        self, sink_for: Callable[[http.HTTPFlow], Sink], branch_of: Callable[[int], str] = lambda port: ""
    ) -> None:
        self._sink_for = sink_for
        self._branch_of = branch_of
        self._orders = itertools.count(1)
        self._flows: dict[str, _InFlight] = {}
        self._branches: dict[str, str] = {}
        self._idle = asyncio.Event()
        self._idle.set()

    async def until_idle(self) -> None:
        """Returns once no client is connected."""
        await self._idle.wait()

    def flush(self) -> None:
        """Ends the exchanges that are still in flight, keeping what has arrived."""
        for flow_id in list(self._flows):
            self._finish(flow_id, Ending.STALL)

    def hold(self, flow: http.HTTPFlow) -> str:
        """Keeps the flow's exchange open beyond its response, under the ticket that is returned."""
        ticket = f"held-{flow.id}"
        self._flows[ticket] = self._flows.pop(flow.id)
        return ticket

    def forget(self, ticket: str) -> None:
        """A flow's id will do too."""
        self._flows.pop(ticket, None)

    def settle(self, ticket: str, response: http.Response | None, ending: Ending) -> None:
        """Ends a held exchange with this response."""
        if flight := self._flows.get(ticket):
            if response:
                flight.capture.head(response)
                flight.capture.whole_body(response.raw_content)
            self._finish(ticket, ending)

    def client_connected(self, client: connection.Client) -> None:
        self._idle.clear()
        self._branches[client.id] = self._branch_of(client.peername[1])

    def client_disconnected(self, client: connection.Client) -> None:
        self._branches.pop(client.id, None)
        if not self._branches:
            self._idle.set()

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        sink = self._sink_for(flow)
        capture = Capture(flow.request, sink.elapsed(), self._branches.get(flow.client_conn.id, ""))
        self._flows[flow.id] = _InFlight(capture, sink, next(self._orders))

    def request(self, flow: http.HTTPFlow) -> None:
        if flight := self._flows.get(flow.id):
            flight.capture.request_body(flow.request.raw_content)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        flight = self._flows.get(flow.id)
        if not (flow.response and flight):
            return
        if is_interim(flow.response):
            del self._flows[flow.id]
            status = flow.response.status_code
            flight.sink.fail(
                f"{flight.capture.host} sent an interim {status}, which mitmproxy cannot pass on"
            )
            hang_up(flow)
            return
        mend_framing(flow.response)
        flight.capture.head(flow.response)
        flow.response.stream = flight.capture.chunk

    def response(self, flow: http.HTTPFlow) -> None:
        if flow.response and (flight := self._flows.get(flow.id)):
            flight.capture.whole_body(flow.response.raw_content)
        if not flow.websocket:
            self._finish_flow(flow, Ending.COMPLETE)

    def error(self, flow: http.HTTPFlow) -> None:
        if not flow.client_conn.connected:
            self._finish_flow(flow, Ending.STALL)
            return
        self._finish_flow(flow, Ending.RESET)
        hang_up(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and (flight := self._flows.get(flow.id)):
            flight.capture.message(flow.websocket.messages[-1])
            if flight.capture.too_large:
                del flow.websocket.messages[:-1]

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        if socket and not socket.closed_by_client and (flight := self._flows.get(flow.id)):
            code, reason = socket.close_code or CloseReason.NO_STATUS_RCVD, socket.close_reason or ""
            # What the agent saw: mitmproxy passes a dropped connection on as a normal close.
            was_dropped = code == CloseReason.ABNORMAL_CLOSURE
            flight.capture.closed_by_server(CloseReason.NORMAL_CLOSURE if was_dropped else code, reason)
        self._finish_flow(flow, Ending.COMPLETE)

    def _finish_flow(self, flow: http.HTTPFlow, ending: Ending) -> None:
        if flight := self._flows.get(flow.id):
            if flow.request.stream:
                flight.capture.request_body(flow.request.raw_content)
            self._finish(flow.id, ending)

    def _finish(self, flow_id: str, ending: Ending) -> None:
        flight = self._flows.pop(flow_id)
        if flight.capture.too_large:
            flight.sink.fail(
                f"an exchange with {flight.capture.host} is past the limit of {MAX_BODY_BYTES // MIB} MiB "
                f"or {MAX_PIECES:,} pieces for one body, and was left out"
            )
        elif flight.capture.sent:
            flight.sink.add(flight.capture.exchange(ending), flight.order)
