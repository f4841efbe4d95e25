"""The private certificate authority that lets Replay answer an agent's HTTPS requests.

It is never put in a system store: only processes that Replay starts are told to trust it.
mitmproxy and cryptography are imported only when a certificate has to be made.
"""

import contextlib
import hashlib
import ipaddress
import os
import re
import shutil
import ssl
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from replay.errors import ReplayError
from replay.store.files import explained, write_atomically

# These are mitmproxy's own names, so that the folder serves as its `confdir`.
_KEY = "mitmproxy-ca.pem"
_CERTIFICATE = "mitmproxy-ca-cert.pem"
_DH_PARAMETERS = "mitmproxy-dhparam.pem"

_RENEW_BEFORE_EXPIRY = 30 * 24 * 3600
_MAX_LEAVES = 2_000
_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_LEAF_DATES = re.compile(rb"Valid from (\d+), renew at (\d+)\n")


def replay_home() -> Path:
    """Where Replay keeps what it can make again: $REPLAY_HOME, or the user's cache folder."""
    if chosen := os.environ.get("REPLAY_HOME"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "replay"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return Path(os.environ.get(variable) or Path.home() / ".cache").absolute() / "replay"


def certificates_in(pem: bytes) -> list[bytes]:
    """The certificates of a PEM file, without any key or comment that stands beside them."""
    blocks = (filter(None, map(bytes.strip, found.splitlines())) for found in _PEM_CERTIFICATE.findall(pem))
    return [b"\n".join(lines) + b"\n" for lines in blocks]


def usual_roots() -> list[bytes]:
    """The roots that an agent would trust without Replay: certifi's, the system's and $SSL_CERT_FILE."""
    import certifi

    paths = ssl.get_default_verify_paths()
    roots = []
    for name in dict.fromkeys([certifi.where(), paths.openssl_cafile, paths.cafile]):
        if name and os.path.isfile(name):
            with explained("read", name):
                roots += certificates_in(Path(name).read_bytes())
    if sys.platform == "win32":
        stored = ssl.create_default_context().get_ca_certs(binary_form=True)
        roots += [ssl.DER_cert_to_PEM_cert(root).encode() for root in stored]
    return list(dict.fromkeys(roots))


class Authority:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca_file = folder / _CERTIFICATE
        self._contexts: dict[str, tuple[ssl.SSLContext, float]] = {}

    @classmethod
    def load(cls) -> Self:
        """The user's authority, made on first use."""
        folder = replay_home() / "authority"
        try:
            if not folder.exists():
                _create(folder)
            whole = (folder / _KEY).is_file() and (folder / _CERTIFICATE).is_file()
        except OSError as error:
            raise ReplayError(
                f"cannot keep Replay's certificates in {folder}: {(error.strerror or str(error)).lower()}. "
                "Set REPLAY_HOME to a folder that you can write to."
            ) from error
        if not whole:
            raise _damaged(folder)
        return cls(folder)

    def bundle_file(self) -> Path:
        """A PEM file with our certificate and the usual roots, for agents that also connect directly."""
        bundle = b"".join(dict.fromkeys([self.ca_file.read_bytes(), *usual_roots()]))
        path = self.folder / f"bundle-{hashlib.sha256(bundle).hexdigest()[:16]}.pem"
        if not path.exists():
            write_atomically(path, [bundle])
        return path

    def any_leaf(self) -> str:
        """The file of a host's certificate and key, or nothing if none has been made."""
        return str(next((self.folder / "leaves").glob("*.pem"), ""))

    def server_context(self, host: str) -> ssl.SSLContext:
        """Answers TLS as `host`, a name or an IP address."""
        host = _canonical(host)
        known = self._contexts.get(host)
        if known and time.time() < known[1]:
            return known[0]
        leaf = self.folder / "leaves" / f"{hashlib.sha256(host.encode()).hexdigest()[:32]}.pem"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0  # Resuming saves nothing on loopback.
        renew_at = _renewal_time(leaf)
        if renew_at is None or not self._adopt(context, leaf):
            renew_at = self._issue(host, leaf)
            if not self._adopt(context, leaf):
                raise _damaged(self.folder)
        if len(self._contexts) >= _MAX_LEAVES:
            self._contexts.clear()
        self._contexts[host] = context, renew_at
        return context

    def _adopt(self, context: ssl.SSLContext, leaf: Path) -> bool:
        try:
            context.load_cert_chain(leaf)
        except OSError:
            return False
        return True

    def _issue(self, host: str, leaf: Path) -> int:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.asymmetric import ec
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
        from mitmproxy import certs

        try:
            store = certs.CertStore.from_files(self.folder / _KEY, self.folder / _DH_PARAMETERS)
        except (OSError, ValueError, RuntimeError) as error:
            raise _damaged(self.folder) from error
        name: x509.GeneralName
        try:
            name = x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        made = certs.dummy_cert(store.default_privatekey, store.default_ca.to_cryptography(), host, [name])
        renew_at = int(made.notafter.timestamp()) - _RENEW_BEFORE_EXPIRY
        # PEM readers skip this line, and it saves parsing the certificate to learn its dates.
        dates = f"Valid from {int(made.notbefore.timestamp())}, renew at {renew_at}\n"
        # mitmproxy's own leaf has the authority's RSA key, with which a handshake costs us thrice as much.
        key, like = ec.generate_private_key(ec.SECP256R1()), made.to_cryptography()
        draft = x509.CertificateBuilder(like.issuer, like.subject, key.public_key(), like.serial_number)
        draft = draft.not_valid_before(made.notbefore).not_valid_after(made.notafter)
        for extension in like.extensions:
            draft = draft.add_extension(extension.value, extension.critical)
        signed = draft.sign(store.default_privatekey, hashes.SHA256())
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        _prune(leaf.parent)
        write_atomically(leaf, [dates.encode(), signed.public_bytes(Encoding.PEM), private], mode=0o600)
        return renew_at


def _canonical(host: str) -> str:
    name = host.strip("[]").rstrip(".").lower()
    with contextlib.suppress(UnicodeError):
        if name:
            return name if name.isascii() else name.encode("idna").decode()
    raise ReplayError(f"cannot make a certificate for {host!r}: it is not a host name.")


def _renewal_time(leaf: Path) -> int | None:
    """None if the leaf is missing, due for renewal, or was made under a clock that ran ahead."""
    try:
        dates = _LEAF_DATES.match(leaf.read_bytes())
    except OSError:
        return None
    return int(dates[2]) if dates and int(dates[1]) <= time.time() < int(dates[2]) else None


def _prune(leaves: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        files = list(leaves.glob("*.pem"))
        if len(files) >= _MAX_LEAVES:
            for file in sorted(files, key=os.path.getmtime)[: _MAX_LEAVES // 2]:
                file.unlink()


def _create(folder: Path) -> None:
    """Built aside and renamed into place, so that parallel first runs all end up with the same one."""
    from cryptography.hazmat.primitives import serialization
    from mitmproxy import certs

    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = Path(tempfile.mkdtemp(prefix=".authority-", dir=folder.parent))
    try:
        key, certificate = certs.create_ca(organization="Replay", cn="Replay private CA", key_size=2048)
        public = certificate.public_bytes(serialization.Encoding.PEM)
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_atomically(draft / _KEY, [private, public], mode=0o600)
        write_atomically(draft / _CERTIFICATE, [public])
        write_atomically(draft / _DH_PARAMETERS, [certs.DEFAULT_DHPARAM])
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _damaged(folder: Path) -> ReplayError:
    return ReplayError(
        f"the certificates in {folder} are damaged. Delete that folder; it will be made again."
    )
