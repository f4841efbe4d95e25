"""A certificate authority for the tests' own servers, made once in each process."""

import atexit
import shutil
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_AUTHORITY = "Replay test authority"


def ca_file():
    return _folder() / "ca.pem"


def server_context():
    """For a server at 127.0.0.1 or localhost."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(_folder() / "server.pem")
    return context


@cache
def _folder():
    folder = Path(tempfile.mkdtemp(prefix="replay-test-ca-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    hosts = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))])
    ca = _issue(_AUTHORITY, ca_key, ca_key, x509.BasicConstraints(True, None), signs_certificates)
    leaf = _issue("localhost", key, ca_key, x509.BasicConstraints(False, None), hosts)
    (folder / "ca.pem").write_bytes(ca)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "server.pem").write_bytes(leaf + private)
    return folder


def _issue(subject, key, ca_key, constraints, purpose):
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={_AUTHORITY}"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=30))
        .add_extension(constraints, critical=True)
        .add_extension(purpose, critical=False)
        # Python 3.13 verifies strictly, and wants both identifiers.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
        .sign(ca_key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )
