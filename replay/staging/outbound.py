"""The address of a control port, a webhook or a staging agent."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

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
