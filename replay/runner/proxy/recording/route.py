"""The way to the upstream: which roots it is verified against, and which proxy leads there."""

import base64
import ipaddress
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from replay.errors import ReplayError
from replay.runner.proxy.authority import certificates_in, usual_roots
from replay.store.files import AnyPath, read_bytes
from replay.traffic.limits import MAX_SETTINGS_BYTES
from replay.traffic.wire.text import decode_text

# Replay points these at its own certificate, so it takes over what they held.
TRUST_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
)
_DER_SEQUENCE = b"\x30\x82"


@dataclass(frozen=True, slots=True)
class UpstreamProxy:
    tls: bool
    host: str
    port: int
    authorization: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Route:
    roots: bytes
    """In PEM."""
    roots_folder: str | None
    proxies: Mapping[str, UpstreamProxy]
    """By the scheme of the request."""
    direct: tuple[str, ...]
    """The entries of NO_PROXY."""

    @classmethod
    def of(cls, environment: Mapping[str, str], upstream_ca: AnyPath | None = None) -> Self:
        """The route that an agent with this environment would take without Replay."""
        roots = usual_roots()
        for name in dict.fromkeys(environment.get(variable, "") for variable in TRUST_VARIABLES):
            if os.path.isfile(name):
                roots += certificates_in(read_bytes(name, MAX_SETTINGS_BYTES))
        if upstream_ca is not None:
            roots += _read_certificates(upstream_ca)
        proxies = {scheme: proxy for scheme in ("http", "https") if (proxy := _proxy(environment, scheme))}
        direct = environment.get("no_proxy") or environment.get("NO_PROXY", "")
        return cls(
            b"".join(dict.fromkeys(roots)),
            environment.get("SSL_CERT_DIR") or None,
            proxies,
            tuple(direct.lower().replace(",", " ").split()),
        )

    def proxy_for(self, scheme: str, host: str, port: int) -> UpstreamProxy | None:
        if any(_covers(entry, host.lower().rstrip("."), port) for entry in self.direct):
            return None
        return self.proxies.get(scheme)


def _read_certificates(path: AnyPath) -> list[bytes]:
    data = read_bytes(path, MAX_SETTINGS_BYTES)
    text = ssl.DER_cert_to_PEM_cert(data) if data.startswith(_DER_SEQUENCE) else decode_text(data, str(path))
    certificates = certificates_in(text.encode())
    if not certificates:
        raise ReplayError(
            f"{path} holds no certificate. --upstream-ca takes a PEM file with a BEGIN CERTIFICATE block."
        )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(certificates).decode())
    except ssl.SSLError as error:
        raise ReplayError(f"{path} holds a damaged certificate. Export it again, in PEM.") from error
    return certificates


def _proxy(environment: Mapping[str, str], scheme: str) -> UpstreamProxy | None:
    names = (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    name = next((name for name in names if environment.get(name, "").strip()), None)
    if name is None:
        return None
    # The value may hold a password, so no message shows it.
    value = environment[name].strip()
    refusal = ReplayError(
        f"${name} is not an http:// or https:// proxy address, and Replay can record through no other kind. "
        "Correct it, or unset it for this command."
    )
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        port = url.port
    except ValueError:
        raise refusal from None
    if url.scheme not in ("http", "https") or not url.hostname:
        raise refusal
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    authorization = f"Basic {base64.b64encode(login.encode()).decode()}" if url.username else ""
    tls = url.scheme == "https"
    return UpstreamProxy(tls, url.hostname, port or (443 if tls else 80), authorization)


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is `*`, an address, a network, or a domain with its subdomains; a port may follow."""
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port != str(port):
            return False
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return f".{host}".endswith(f".{entry.lstrip('*').strip('.')}")
