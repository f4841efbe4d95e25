"""The mitmproxy addon for live traffic. What no fault touches streams through as it comes."""

import time
from dataclasses import dataclass, replace
from http import HTTPStatus

from mitmproxy import http

from replay.runner.proxy.recording.capture import Capture, stored_form
from replay.runner.proxy.recording.quirks import hang_up, is_interim, mend_framing
from replay.staging.control.access import is_loopback
from replay.staging.live.clients import Clients, wait
from replay.staging.live.ingress import Arrival, Ingress, name_run
from replay.staging.live.injection import Awaited, Firing
from replay.staging.live.run import Call, LiveRun
from replay.staging.live.service import LiveService
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Ending, Request, Response


@dataclass(slots=True)
class _Flight:
    arrival: Arrival
    call: Call
    address: tuple[str, int]
    """The upstream's, whichever further proxy the request is sent through."""
    pending: Firing | Awaited | None = None

    @property
    def run(self) -> LiveRun:
        assert self.call.run
        return self.call.run


class LiveTraffic:
    """mitmproxy logs an exception from a hook and sends the request on, which suits all but a policy."""

    def __init__(self, service: LiveService, ingress: Ingress, clients: Clients) -> None:
        self.control_port = 0
        self._service, self._ingress, self._clients = service, ingress, clients
        self._flights: dict[str, _Flight] = {}

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        arrival, request = self._ingress.receive(flow), flow.request
        if arrival is None or (request.port == self.control_port and is_loopback(request.host)):
            return
        call = Call(Capture(request, 0.0, ""), arrival.is_inbound)
        self._flights[flow.id] = _Flight(arrival, call, (request.host, request.port))

    async def request(self, flow: http.HTTPFlow) -> None:
        if not (flight := self._flights.get(flow.id)):
            return
        arrival, call, request = flight.arrival, flight.call, flow.request
        call.capture.request_body(request.raw_content)
        call.size += len(request.raw_content or b"")
        if self._service.enforcement and not (call.is_inbound or request.stream):
            # Set first, so that a call that cannot be decided is not let through.
            flow.response = http.Response.make(HTTPStatus.FORBIDDEN, "Replay could not apply its policy.\n")
        client = flow.client_conn.peername[0]
        run = self._service.tracker.begin(call, arrival.tags, client, arrival.spare_name)
        if arrival.spare_name:
            name_run(request, run.tags.name)
        if call.is_inbound or request.stream or await self._is_denied(flow, flight):
            return
        flight.pending = self._service.injection.at_request(run, call, *flight.address)
        if isinstance(firing := flight.pending, Firing):
            call.edit = firing.edit
            if firing.edit.asks:
                _ask_instead(request, call.request, firing.edit.asks)
            elif not firing.only_delays:
                await self._play(flow, flight, firing)

    async def responseheaders(self, flow: http.HTTPFlow) -> None:
        if not (flow.response and (flight := self._flights.get(flow.id))):
            return
        status, firing = flow.response.status_code, flight.pending
        if is_interim(flow.response):
            self._service.notice(
                f"{flight.call.capture.host} sent an interim {status}, which cannot be passed on."
            )
            hang_up(flow)
            return
        mend_framing(flow.response)
        if isinstance(firing, Firing) and firing.only_delays:
            active_faults = self._service.active_faults
            await wait(
                flow.client_conn, firing.edit.response.delay, lambda: active_faults.holds(firing.armed)
            )
            if not flow.client_conn.connected:
                return
        flight.call.capture.head(flow.response)
        if not isinstance(firing, Awaited) or flow.response.stream or _may_never_end(flow):
            flow.response.stream, flight.pending = flight.call.capture.chunk, None

    async def response(self, flow: http.HTTPFlow) -> None:
        if not (flow.response and (flight := self._flights.get(flow.id))):
            return
        try:
            flight.call.capture.whole_body(flow.response.raw_content)
            if isinstance(flight.pending, Awaited) and flow.response.raw_content is not None:
                whole = stored_form(flight.call.capture.exchange(Ending.COMPLETE)).response
                if firing := self._service.injection.at_response(flight.run, flight.pending, whole):
                    flight.call.edit = firing.edit
                    await self._play(flow, flight, firing)
        finally:
            if not flow.websocket:
                self._finish(flow, Ending.COMPLETE)

    def arrived(self, flow: http.HTTPFlow) -> None:
        """A response that is streamed has had its last byte."""
        self._finish(flow, Ending.COMPLETE)

    def error(self, flow: http.HTTPFlow) -> None:
        self._finish(flow, Ending.RESET if flow.client_conn.connected else Ending.STALL)
        hang_up(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and (flight := self._flights.get(flow.id)):
            flight.call.capture.message(flow.websocket.messages[-1])
            del flow.websocket.messages[:-1]

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        self._finish(flow, Ending.COMPLETE)

    async def _is_denied(self, flow: http.HTTPFlow, flight: _Flight) -> bool:
        if not (enforcement := self._service.enforcement):
            return False
        tags, client = flight.arrival.tags, flow.client_conn.peername[0]
        ruled = self._service.tracker.ruled_as(flight.call, tags, client)
        refusal = enforcement.refusal(ruled, flight.call)
        if refusal is None:
            flow.response = None
            return False
        self._answered(flow, flight, await self._clients.send(flow, refusal, lambda: True) or refusal)
        return True

    async def _play(self, flow: http.HTTPFlow, flight: _Flight, firing: Firing) -> None:
        """If the fault ends before any of it is sent, the flow goes on as if it had never fired."""
        active_faults = self._service.active_faults
        if sent := await self._clients.send(
            flow, firing.edit.response, lambda: active_faults.holds(firing.armed)
        ):
            self._answered(flow, flight, sent)

    def _answered(self, flow: http.HTTPFlow, flight: _Flight, response: Response) -> None:
        took = time.monotonic() - flight.call.arrived
        chunks = tuple(Chunk(chunk.data, took) for chunk in response.chunks)
        timed = replace(response, chunks=chunks, at=took, delay=0.0)
        flight.call.answered = Exchange(flight.call.request, timed)
        flight.call.size += sum(len(chunk.data) for chunk in chunks)
        self._finish(flow, response.ending)
        hang_up(flow)

    def _finish(self, flow: http.HTTPFlow, ending: Ending) -> None:
        if flight := self._flights.pop(flow.id, None):
            flight.call.settle(ending)
            self._service.tracker.finish(flight.call)


def _ask_instead(request: http.Request, asked: Request, instead: Request) -> None:
    request.headers.pop("content-encoding", None)
    request.content = instead.body
    # Some providers have the model's name in the path.
    request.path = request.path.replace(asked.path, instead.path, 1)


def _may_never_end(flow: http.HTTPFlow) -> bool:
    assert flow.response
    is_stream = flow.response.headers.get("content-type", "").lower().startswith("text/event-stream")
    is_subscription = is_stream and flow.request.method == "GET"
    return is_subscription or flow.response.status_code == HTTPStatus.SWITCHING_PROTOCOLS
