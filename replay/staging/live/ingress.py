"""What happens to a request before anything else: the token, its run's name, and its way upstream."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from mitmproxy import connection, http
from mitmproxy.proxy.mode_specs import ReverseMode

from replay.errors import ReplayError
from replay.runner.proxy.recording.capture import headers_of, whole_response
from replay.staging.control.access import TOKEN_HEADERS, Access
from replay.staging.outbound import Address
from replay.staging.runs import RUN_HEADER, RunTags, split_base_url, tags_of
from replay.traffic.http import Headers


def upstream_at(url: str) -> Address:
    """Where a reverse proxy leads."""
    if (address := Address.of(url)) and not (urlsplit(url).query or urlsplit(url).username):
        return address
    raise ReplayError("an upstream is a URL with no login or query, such as https://api.openai.com.")


@dataclass(frozen=True, slots=True)
class Arrival:
    tags: RunTags
    is_inbound: bool
    """Whether it is a request to the agent."""
    spare_name: str
    """Made up for such a request that names no run."""


def name_run(request: http.Request, name: str) -> None:
    request.headers[RUN_HEADER] = name if name.isprintable() else ascii(name)


class Ingress:
    """Also an addon, for CONNECT."""

    def __init__(self, access: Access) -> None:
        self.upstreams: dict[str, Address] = {}
        """By the mitmproxy mode that leads there."""
        self.inbound_mode = ""
        self._access = access
        self._tunnels: dict[str, Headers] = {}

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if self._lets_in(flow, headers := headers_of(flow.request)):
            self._tunnels[flow.client_conn.id] = headers

    def client_disconnected(self, client: connection.Client) -> None:
        self._tunnels.pop(client.id, None)

    def receive(self, flow: http.HTTPFlow) -> Arrival | None:
        """None if it is turned away."""
        request, mode = flow.request, flow.client_conn.proxy_mode
        tunnel, headers = self._tunnels.get(flow.client_conn.id), headers_of(request)
        if tunnel is None and not self._lets_in(flow, headers):
            return None
        is_inbound, name = mode.full_spec == self.inbound_mode, ""
        if isinstance(mode, ReverseMode) and not is_inbound:
            name, request.path = split_base_url(request.path)
        if upstream := self.upstreams.get(mode.full_spec):
            request.scheme, request.path = upstream.scheme, upstream.path + request.path
            # Setting the port puts the Host header right for the scheme.
            request.port = upstream.port
        tags = tags_of(headers, tunnel, name)
        spare_name = secrets.token_hex(8) if is_inbound and not (tags.name or tags.trace_id) else ""
        if is_inbound and (tags.name or spare_name) and not headers.get(RUN_HEADER):
            name_run(request, tags.name or spare_name)
        for own in TOKEN_HEADERS:
            if headers.get(own):
                del request.headers[own]
        return Arrival(tags, is_inbound, spare_name)

    def _lets_in(self, flow: http.HTTPFlow, headers: Headers) -> bool:
        is_proxy = not isinstance(flow.client_conn.proxy_mode, ReverseMode)
        if refusal := self._access.turned_away(headers, is_proxy):
            flow.request.stream, flow.response = False, whole_response(refusal)
        return refusal is None
