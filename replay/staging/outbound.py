"""The address of a control port, a webhook or a staging agent."""

from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import quote, urlsplit

from replay.errors import ReplayError
from replay.staging.runs import RUN_HEADER
from replay.traffic.http import TRANSFER_HEADERS, Headers, Request

# These tie a request to the recorded run, host or trace.
_STALE_HEADERS = ("host", "expect", "traceparent", "tracestate", RUN_HEADER, *TRANSFER_HEADERS)
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = ""
    """Without a closing slash."""

    @classmethod
    def of(cls, url: str) -> Self | None:
        """None unless the URL is for HTTP or HTTPS, and names a host."""
        try:
            parts = urlsplit(url)
            if parts.scheme in _DEFAULT_PORTS and parts.hostname and " " not in parts.hostname:
                port = _DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
                return cls(parts.scheme, parts.hostname, port, parts.path.rstrip("/"))
        except ValueError:
            pass
        return None

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def agent_address(url: str) -> Address:
    if (address := Address.of(url)) and not (urlsplit(url).query or urlsplit(url).username):
        return address
    raise ReplayError("--to is the agent's address, with no login or query, such as http://127.0.0.1:9000.")


def addressed(request: Request, agent: Address, run: str) -> Request:
    """A recorded inbound request, as it goes to this agent in this run."""
    query = f"?{request.address.query}" if request.address.query else ""
    # Always a path, so that a cassette cannot choose the host.
    path = f"{agent.path}/{request.path.lstrip('/')}{query}"
    target = quote(path, "%/?&=+:,;@!$'()*[]~", errors="replace")
    headers = Headers.of([*request.headers.without(*_STALE_HEADERS), (RUN_HEADER, run)])
    return replace(request, url=f"{agent.scheme}://{agent.authority}{target}", headers=headers)
