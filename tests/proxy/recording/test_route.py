import base64
import os
import ssl

import pytest

from replay.errors import ReplayError
from replay.runner.proxy.recording.route import Route, UpstreamProxy
from replay.runner.record import record
from tests.proxy.recording.origin import Origin
from tests.support.certificates import ca_file


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "api.test", False),
        ("*", "api.test", True),
        ("other.test, API.test", "api.test", True),
        (".api.test", "eu.api.test", True),
        ("*.api.test", "eu.api.test", True),
        ("api.test", "myapi.test", False),
        ("api.test:443", "api.test", True),
        ("api.test:8443", "api.test", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("::1", "::1", True),
        ("[::1]:443", "::1", True),
    ],
)
def test_no_proxy_names_the_hosts_that_are_reached_directly(no_proxy, host, direct):
    route = Route.of({"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy})

    assert route.proxy_for("https", host, 443) == (
        None if direct else UpstreamProxy(False, "proxy.test", 3128)
    )


@pytest.mark.parametrize(
    "value", ["socks5://me:hunter2@proxy.test", "http://me:hunter2@proxy.test:x", "http://"]
)
def test_a_proxy_that_cannot_be_used_is_refused_without_showing_its_password(value):
    with pytest.raises(ReplayError, match=r"\$ALL_PROXY is not an http") as refusal:
        Route.of({"ALL_PROXY": value})

    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("# Our CA\n\n" + text.replace("\n", " \n\n")).encode(),
        ssl.PEM_cert_to_DER_cert,
    ],
)
def test_an_upstream_ca_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "ca").write_bytes(saved(ca_file().read_text()))

    assert Route.of({}, tmp_path / "ca").roots.endswith(ca_file().read_bytes())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        ("", "holds no certificate"),
        ("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n", "damaged certificate"),
    ],
)
def test_a_bad_upstream_ca_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "ca.pem").write_text(content)

    with pytest.raises(ReplayError, match=rf"ca\.pem.*{message}"):
        Route.of({}, tmp_path / "ca.pem")


def test_the_users_own_proxy_and_roots_serve_the_upstream_leg(tmp_path):
    with Origin() as company, Origin(tls=True) as secure, Origin() as plain, Origin() as near:
        proxy = company.url.replace("//", "//me:pass%40word@")
        env = {
            **os.environ,
            "HTTPS_PROXY": proxy,
            "http_proxy": proxy,
            "NO_PROXY": f"127.0.0.1:{near.server_port}",
            "SSL_CERT_FILE": str(ca_file()),
        }
        urls = [f"{server.url}/ok" for server in (secure, plain, near)]
        refused = "https://127.0.0.1:1/"
        recording = record(["curl", "-s", refused, *urls], tmp_path / "a.cassette", env=env, stdin=b"")
        cassette = recording.cassette

    login = f"Basic {base64.b64encode(b'me:pass@word').decode()}"
    assert [(method, target, headers["proxy-authorization"]) for method, target, headers in company.seen] == [
        ("CONNECT", "127.0.0.1:1", login),
        ("CONNECT", f"127.0.0.1:{secure.server_port}", login),
        ("GET", urls[1], login),
    ]
    assert [headers["proxy-authorization"] for _, _, headers in secure.seen + near.seen] == [None, None]
    assert [(each.request.url, each.response.status) for each in cassette.exchanges] == [
        (refused, 0),
        *((url, 200) for url in urls),
    ]
    assert "refused a tunnel to 127.0.0.1:1 with status 407" in recording.warnings[0]
    assert not any(each.request.headers.get("proxy-authorization") for each in cassette.exchanges)
