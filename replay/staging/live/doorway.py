"""What happens to a request before anything else: the token, its run's name, and its way upstream."""

import secrets
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from mitmproxy import connection, http
from mitmproxy.proxy.mode_specs import ReverseMode

from replay.errors import ReplayError
from replay.model.http import Headers
from replay.staging.control.access import Access
from replay.staging.runs import RUN_HEADER, RunTags, split_base_url, tags_of

TOKEN_HEADER = "Replay-Token"
_LOGIN_HEADER = "Proxy-Authorization"
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Upstream:
    """Where a reverse proxy leads."""

    scheme: str
    host: str
    port: int
    prefix: str

    @classmethod
    def of(cls, url: str) -> "Upstream":
        try:
            address = urlsplit(url)
            if (
                address.scheme in _DEFAULT_PORTS
                and address.hostname
                and not (address.query or address.username)
            ):
                port = address.port or _DEFAULT_PORTS[address.scheme]
                return cls(address.scheme, address.hostname, port, address.path.rstrip("/"))
        except ValueError:
            pass
        raise ReplayError("an upstream is a URL with no login or query, such as https://api.openai.com.")

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True)
class Arrival:
    tags: RunTags
    is_inbound: bool


class Doorway:
    """Also an addon, for CONNECT."""

    def __init__(self, access: Access) -> None:
        self.upstreams: dict[str, Upstream] = {}
        """By the mitmproxy mode that leads there."""
        self.inbound_mode = ""
        self._access = access
        self._tunnels: dict[str, Headers] = {}

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if self._lets_in(flow):
            self._tunnels[flow.client_conn.id] = _headers(flow.request)

    def client_disconnected(self, client: connection.Client) -> None:
        self._tunnels.pop(client.id, None)

    def receive(self, flow: http.HTTPFlow) -> Arrival | None:
        """None if the request is turned away."""
        request, mode = flow.request, flow.client_conn.proxy_mode
        tunnel = self._tunnels.get(flow.client_conn.id)
        if tunnel is None and not self._lets_in(flow):
            return None
        is_inbound, name = mode.full_spec == self.inbound_mode, ""
        if isinstance(mode, ReverseMode) and not is_inbound:
            name, request.path = split_base_url(request.path)
        if upstream := self.upstreams.get(mode.full_spec):
            request.scheme, request.path = upstream.scheme, upstream.prefix + request.path
            # Setting the port puts the Host header right for the scheme.
            request.port = upstream.port
        headers = _headers(request)
        tags = tags_of(headers, tunnel, name)
        if is_inbound and not (tags.name or tags.trace_id):
            tags = replace(tags, name=secrets.token_hex(8))
        if is_inbound and tags.name and not headers.get(RUN_HEADER):
            request.headers[RUN_HEADER] = tags.name if tags.name.isprintable() else ascii(tags.name)
        for own in (_LOGIN_HEADER, TOKEN_HEADER):
            if headers.get(own):
                del request.headers[own]
        return Arrival(tags, is_inbound)

    def _lets_in(self, flow: http.HTTPFlow) -> bool:
        given = (flow.request.headers.get(name, "") for name in (_LOGIN_HEADER, TOKEN_HEADER))
        if any(map(self._access.accepts, given)):
            return True
        flow.request.stream = False
        flow.response = http.Response.make(
            401 if isinstance(flow.client_conn.proxy_mode, ReverseMode) else 407,
            f"Replay needs its token, as the proxy password or in the header {TOKEN_HEADER}.\n",
            {"Proxy-Authenticate": 'Basic realm="Replay"', "Content-Type": "text/plain"},
        )
        return False


def _headers(request: http.Request) -> Headers:
    fields = request.headers.fields
    return Headers.of((name.decode("latin-1"), value.decode("utf-8", "replace")) for name, value in fields)
