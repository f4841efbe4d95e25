"""Where a recorded service listens, and where its clients reach it by way of the recorder."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from replay.errors import ReplayError

_LOCAL_HOSTS = {"localhost": "localhost", "127.0.0.1": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::1": "[::1]"}


@dataclass(frozen=True, slots=True)
class Entrance:
    scheme: str
    host: str
    service_port: int
    prefix: str
    port: int
    """The recorder's. With 0, any that is free."""
    numbers_requests: bool = False
    """Whether the service is told a number with each, which it puts on the requests that it makes for it."""

    @classmethod
    def of(cls, url: str, port: int) -> Self:
        with suppress(ValueError, KeyError):
            parts = urlsplit(url)
            own = parts.port or {"http": 80, "https": 443}[parts.scheme]
            if own == port:
                raise ReplayError(
                    f"--inbound-port {port} is the service's own port. Give another, for its clients to use."
                )
            if parts.scheme in ("http", "https") and not (parts.query or parts.username) and parts.port != 0:
                return cls(
                    parts.scheme, _LOCAL_HOSTS[parts.hostname or ""], own, parts.path.rstrip("/"), port
                )
        raise ReplayError(
            "--inbound is where the command listens on this machine, with no login or query, such as "
            "http://127.0.0.1:8000. For a service that runs elsewhere, use `replay proxy`."
        )

    @property
    def mode(self) -> str:
        """For mitmproxy, which would listen on UDP too if this said https."""
        return f"reverse:http://{self.host}:{self.service_port}@127.0.0.1:{self.port}"
