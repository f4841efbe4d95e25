"""The mitmproxy addon that leads a client's request to the recorded service."""

import itertools

from mitmproxy import http
from mitmproxy.proxy.mode_specs import ReverseMode

from replay.runner.proxy.recording.entrance import Entrance
from replay.runner.proxy.recording.sink import CassetteSink
from replay.trace.conversations.splitting import CONTEXT_HEADER
from replay.traffic.exchange import Exchange
from replay.traffic.http import Ending


def is_inbound(flow: http.HTTPFlow) -> bool:
    return isinstance(flow.client_conn.proxy_mode, ReverseMode)


class Leading:
    """Goes before the recorder."""

    def __init__(self, entrance: Entrance) -> None:
        self._entrance = entrance
        self._numbers = itertools.count(1)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if is_inbound(flow):
            flow.request.scheme = self._entrance.scheme
            flow.request.path = self._entrance.prefix + flow.request.path
            if self._entrance.numbers_requests:
                flow.request.headers[CONTEXT_HEADER] = str(next(self._numbers))


class Unnumbering:
    """Goes after the recorder, so that no upstream sees the number."""

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if not is_inbound(flow) and CONTEXT_HEADER in flow.request.headers:
            del flow.request.headers[CONTEXT_HEADER]


class InboundSink:
    def __init__(self, sink: CassetteSink) -> None:
        self._sink = sink

    def elapsed(self) -> float:
        return self._sink.elapsed()

    def add(self, wire: Exchange, order: int) -> None:
        # A client may knock before the service is up, or after it has gone.
        if wire.response.status or wire.response.ending is not Ending.RESET:
            self._sink.add_inbound(wire, order)

    def fail(self, reason: str) -> None:
        self._sink.fail(reason)
