"""Where mitmproxy would show the agent something other than what the upstream did."""

# mypy: allow-untyped-calls

import re
from http import HTTPStatus

from mitmproxy import http
from mitmproxy.proxy import layer
from mitmproxy.proxy.layers.http import HttpLayer, HTTPMode

from replay.traffic.limits import MAX_BODY_BYTES

PROXY_OPTIONS = {
    "http2": False,
    # No upstream is contacted before there is a request to record.
    "connection_strategy": "lazy",
    "stream_large_bodies": str(MAX_BODY_BYTES),
    # The client decides how long a silent upstream is worth waiting for, and which headers it puts up with.
    "tcp_timeout": 7 * 24 * 3600,
    "validate_inbound_headers": False,
}

_UNFINISHED_REQUEST_LINE = re.compile(rb"[A-Z]{3,} /[^\n]*")


class HaltingRequests:
    """An addon. mitmproxy takes a tunnel for raw TCP unless its first piece holds a whole request line."""

    def next_layer(self, choice: layer.NextLayer) -> None:
        is_tunnel = any(isinstance(each, HttpLayer) for each in choice.context.layers)
        if is_tunnel and not choice.layer and _UNFINISHED_REQUEST_LINE.fullmatch(choice.data_client()):
            choice.layer = HttpLayer(choice.context, HTTPMode.transparent)


def is_interim(response: http.Response) -> bool:
    """mitmproxy takes such a response for the final one, and would leave the agent waiting for ever."""
    return response.status_code < HTTPStatus.OK and response.status_code != HTTPStatus.SWITCHING_PROTOCOLS


def mend_framing(response: http.Response) -> None:
    """mitmproxy would send a last chunk where no body may be, and so spoil the next response."""
    if response.status_code in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED):
        response.headers.pop("transfer-encoding", None)


def hang_up(flow: http.HTTPFlow) -> None:
    """After an error, the agent must see a broken connection, and not mitmproxy's 502 page."""
    if flow.killable:
        flow.kill()
