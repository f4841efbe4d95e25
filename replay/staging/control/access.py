"""Who may use a port: addresses, the token, and the checks that keep other sites' pages out."""

import hmac
import ipaddress
import os
import socket
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from replay.errors import ReplayError
from replay.staging.control.transport import TOKEN_VARIABLE
from replay.staging.runs import basic_login
from replay.traffic.http import Headers, Response

MIN_TOKEN_LENGTH = 16
TOKEN_HEADERS = ("Proxy-Authorization", "Replay-Token")
"""Where the traffic port looks for the token."""


def is_loopback(host: str) -> bool:
    name = host.strip("[]").lower().rstrip(".")
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def url_of(host: str, port: int) -> str:
    """The address by which this machine reaches a port that it bound."""
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@dataclass(frozen=True, slots=True)
class Access:
    host: str = "127.0.0.1"
    """The address to listen on."""
    token: str = field(default="", repr=False)
    names: tuple[str, ...] = ()
    """Host names, other than the machine's own, by which the control port is reached."""

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise ReplayError(
                f"listening on {self.host or 'every address'} lets other machines in, so it needs a token. "
                f"Set ${TOKEN_VARIABLE} to a secret of at least {MIN_TOKEN_LENGTH} characters."
            )
        is_plain = self.token.isascii() and self.token.isprintable()
        if self.token and (len(self.token) < MIN_TOKEN_LENGTH or not is_plain):
            raise ReplayError(f"${TOKEN_VARIABLE} must be at least {MIN_TOKEN_LENGTH} ASCII characters.")

    @classmethod
    def from_environment(cls, host: str, names: tuple[str, ...] = ()) -> "Access":
        return cls(host, os.environ.get(TOKEN_VARIABLE, "").strip(), names)

    def accepts(self, credential: str) -> bool:
        """The token alone, after `Bearer`, or as the password of any user after `Basic`."""
        if not self.token:
            return True
        login = basic_login(credential)
        given = login[1] if login else credential.removeprefix("Bearer ").removeprefix("bearer ").strip()
        return hmac.compare_digest(given.encode("utf-8", "replace"), self.token.encode())

    def turned_away(self, headers: Headers, is_proxy: bool = True) -> Response | None:
        """What traffic gets if it lacks the token."""
        if not self.token or any(self.accepts(headers.get(name)) for name in TOKEN_HEADERS):
            return None
        reason = f"Replay needs its token, as the proxy password or in the header {TOKEN_HEADERS[1]}."
        challenge = [("Proxy-Authenticate", 'Basic realm="Replay"')] if is_proxy else []
        return Response.of_json(407 if is_proxy else 401, {"error": reason}, challenge)

    def is_own_host(self, authority: str) -> bool:
        """A page can point a name of its own at this port, but cannot pass for an address."""
        try:
            name = (urlsplit(f"//{authority}").hostname or "").rstrip(".")
        except ValueError:
            return False
        if is_loopback(name) or name in (each.lower() for each in self.names):
            return True
        if is_loopback(self.host):
            return False
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in (self.host.lower(), socket.gethostname().lower())
        return True
