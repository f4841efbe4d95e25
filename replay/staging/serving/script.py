"""Replay inside a mitmdump that the user started."""

# mypy: allow-untyped-calls

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from mitmproxy import addonmanager, connection, ctx, http
from mitmproxy.proxy.mode_specs import ReverseMode
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from replay.errors import ReplayError
from replay.runner.proxy.recording.capture import headers_of, whole_response
from replay.runner.proxy.recording.quirks import hang_up
from replay.runner.proxy.server.connection import Peer
from replay.staging.control.access import Access, url_of
from replay.staging.serving.responder import ServePlan
from replay.staging.serving.service import Service
from replay.traffic.http import Ending, Request, Response
from replay.traffic.wire.transfer import plain_request

_log = logging.getLogger(__name__)
_FAILED = Response.of_json(500, {"error": "Replay could not answer this request. See mitmproxy's log."})
_NEEDS_SERVE = Response.of_json(501, {"error": "WebSockets and open MCP streams need `replay serve`."})


class PlaybackScript:
    def __init__(self) -> None:
        self._service: Service | None = None
        self._clients: dict[str, tuple[Peer, asyncio.Event]] = {}

    def load(self, loader: addonmanager.Loader) -> None:
        loader.add_option("replay_cassette", Sequence[str], [], "A cassette to serve. May be repeated.")
        loader.add_option("replay_fault", Sequence[str], [], "A fault to put in. May be repeated.")

    def running(self) -> None:
        ctx.options.update(connection_strategy="lazy", upstream_cert=False, stream_large_bodies=None)
        try:
            self._started()
        except ReplayError as error:
            # An error that is logged during startup makes mitmdump exit.
            _log.error("%s", error)

    def done(self) -> None:
        if self._service:
            self._service.close()

    def server_connect(self, data: ServerConnectionHookData) -> None:
        """The fence: whatever fails elsewhere, and whatever the options say, nothing goes upstream."""
        data.server.error = "Replay never contacts an upstream."

    def client_disconnected(self, client: connection.Client) -> None:
        if known := self._clients.pop(client.id, None):
            known[0].is_there = False
            known[1].set()

    def http_connect(self, flow: http.HTTPFlow) -> None:
        headers = self._client(flow)[0].tunnel_headers = headers_of(flow.request)
        if refusal := self._started().responder.access.turned_away(headers):
            flow.response = whole_response(refusal)

    async def request(self, flow: http.HTTPFlow) -> None:
        # mitmproxy carries on after an addon's exception, so the answer to one is in place beforehand.
        flow.response = whole_response(_FAILED)
        sent, (peer, gone) = flow.request, self._client(flow)
        url = sent.path if isinstance(flow.client_conn.proxy_mode, ReverseMode) else sent.pretty_url
        request = plain_request(Request(sent.method, url, headers_of(sent), sent.raw_content or b""))
        answer = self._started().responder.respond(request, peer)
        response = answer if isinstance(answer, Response) else _NEEDS_SERVE
        delay = response.delay + sum(chunk.delay for chunk in response.chunks)
        if delay or response.ending is Ending.STALL:
            with suppress(TimeoutError):
                await asyncio.wait_for(gone.wait(), None if response.ending is Ending.STALL else delay)
        if response.status and response.ending is Ending.COMPLETE and not gone.is_set():
            flow.response = whole_response(response)
        else:
            hang_up(flow)
        gone.clear()

    def _client(self, flow: http.HTTPFlow) -> tuple[Peer, asyncio.Event]:
        if flow.client_conn.id not in self._clients:
            gone = asyncio.Event()
            self._clients[flow.client_conn.id] = Peer(0, hang_up=gone.set), gone
        return self._clients[flow.client_conn.id]

    def _started(self) -> Service:
        """mitmdump accepts connections a moment before `running`, so either may come first."""
        if self._service is None:
            if not ctx.options.replay_cassette:
                raise ReplayError("name a cassette with --set replay_cassette=FILE.")
            addresses = ctx.master.addons.get("proxyserver").listen_addrs()
            host, port, *_ = addresses[0] if addresses else ("127.0.0.1", 0)
            access = Access.from_environment(host)
            plan = ServePlan(access, ctx.options.replay_cassette, ctx.options.replay_fault)
            service = Service(plan, _log.info)
            _log.info("Dashboard and control API: %s", service.start(url_of(host, port)))
            self._service = service
        return self._service
