import shutil
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from replay.errors import ReplayError
from replay.runner.proxy.authority import Authority, certificates_in
from tests.support.certificates import ca_file


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def handshake(authority, host):
    """Verifies as strictly as Python 3.13 does. Returns the protocol and the certificate."""
    client = ssl.create_default_context(cafile=authority.ca_file)
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    client.set_alpn_protocols(["h2", "http/1.1"])
    ours, theirs = socket.socketpair()
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(authority.server_context(host).wrap_socket, theirs, server_side=True)
        with client.wrap_socket(ours, server_hostname=host) as secured, server.result():
            return secured.selected_alpn_protocol(), secured.getpeercert(binary_form=True)


@pytest.mark.parametrize(
    "host", ["api.openai.com", "LocalHost", "127.0.0.1", "::1", "b\u00fccher.test", f"{'a' * 60}.long.test"]
)
def test_a_strict_client_accepts_the_certificate_for_a_name_or_an_address(host):
    assert handshake(Authority.load(), host)[0] == "http/1.1"


@pytest.mark.parametrize("client", ["curl", "node"])
def test_curl_and_node_accept_the_certificate(client, monkeypatch):
    if not shutil.which(client):
        pytest.skip(f"{client} is not installed")
    authority = Authority.load()
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(authority.ca_file))
    command = {
        "curl": ["curl", "-sS", "--cacert", authority.ca_file],
        "node": ["node", "-e", "require('https').get(process.argv[1], reply => reply.pipe(process.stdout))"],
    }[client]

    def answer():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")

    plain = socket.create_server(("127.0.0.1", 0))
    with authority.server_context("127.0.0.1").wrap_socket(plain, server_side=True) as listener:
        threading.Thread(target=answer, daemon=True).start()
        assert subprocess.check_output([*command, f"https://127.0.0.1:{listener.getsockname()[1]}/"]) == b"hi"


def test_parallel_first_runs_share_one_authority_that_only_its_owner_can_read(home):
    with ThreadPoolExecutor(4) as threads:
        certificates = set(threads.map(lambda _: Authority.load().ca_file.read_bytes(), range(4)))
    authority = Authority.load()
    handshake(authority, "shop.test")
    authority.bundle_file()

    keys = [path for path in home.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert len(certificates) == 1
    assert list(home.iterdir()) == [authority.folder]
    assert authority.folder.stat().st_mode & 0o777 == 0o700
    assert [key.stat().st_mode & 0o777 for key in keys] == [0o600] * 2, "the authority's and the leaf's"


def test_a_warm_start_imports_no_certificate_library():
    Authority.load().server_context("warm.test")
    script = (
        "import sys; from replay.runner.proxy.authority import Authority;"
        "Authority.load().server_context('warm.test');"
        "print({'mitmproxy', 'cryptography'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda leaf: b"Valid from 1, renew at 2\n" + leaf.partition(b"\n")[2],
        lambda leaf: leaf[:200],
        lambda leaf: b"",
    ],
)
def test_a_leaf_is_reused_until_it_is_due_or_damaged(home, spoil):
    first = handshake(Authority.load(), "shop.test")
    assert handshake(Authority.load(), "shop.test") == first
    (leaf,) = home.glob("authority/leaves/*")

    leaf.write_bytes(spoil(leaf.read_bytes()))

    assert handshake(Authority.load(), "shop.test") != first


def test_a_host_name_never_becomes_a_path(home):
    Authority.load().server_context("../../outside")

    assert not list(home.parent.rglob("*outside*"))


def test_the_bundle_holds_our_certificate_the_usual_roots_and_the_users_own(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file()))
    authority = Authority.load()

    bundle = certificates_in(authority.bundle_file().read_bytes())

    assert {authority.ca_file.read_bytes(), ca_file().read_bytes()} < set(bundle)
    assert len(bundle) > 50


def test_a_damaged_key_is_reported_with_the_fix(home):
    (Authority.load().folder / "mitmproxy-ca.pem").write_text("nonsense")

    with pytest.raises(ReplayError, match="Delete that folder"):
        Authority.load().server_context("shop.test")


def test_a_home_that_cannot_be_made_is_reported_with_the_fix(home):
    home.write_text("a file")

    with pytest.raises(ReplayError, match="Set REPLAY_HOME"):
        Authority.load()
