import asyncio
import os
import random
import select
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import suppress

import pytest

from replay.runner.doctor import diagnose
from replay.runner.probe import offered_protocols
from replay.runner.sandbox import why_uncontainable

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
TUNNEL = """
import os, socket, ssl
link = socket.create_connection(("127.0.0.1", int(os.environ["HTTPS_PROXY"].rpartition(":")[2])))
link.sendall(b"CONNECT ADDRESS HTTP/1.1\\r\\nHost: ADDRESS\\r\\n\\r\\n")
link.recv(100)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""
HANDSHAKE = "context.wrap_socket(link, server_hostname='127.0.0.1')"
GET = "import urllib.request as r; r.urlopen('https://ADDRESS/secret', data=bytes(200_000))"
SPAWN = "import os, subprocess; subprocess.run(['curl', 'http://ADDRESS'], env=%s)"


@pytest.fixture(scope="module", autouse=True)
def containment():
    if reason := why_uncontainable():
        pytest.skip(reason)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        yield f"127.0.0.1:{upstream.getsockname()[1]}"
        assert select.select([upstream], [], [], 0)[0] == [], "the upstream was contacted"


def python(code):
    return [sys.executable, "-c", code]


def case(name, command, causes, named="ADDRESS", marks=()):
    return pytest.param(command, causes.split(), named, id=name, marks=marks)


@pytest.mark.parametrize(
    ("command", "causes", "named"),
    [
        case("python", python(GET), ""),
        case("node", ["node", "-e", "fetch('https://ADDRESS')"], "", marks=needs_node),
        case("curl", ["curl", "http://ADDRESS"], "", marks=needs_curl),
        case("idle", ["true"], "no_request", "exited normally"),
        case("failed", ["false"], "no_request", "status 1"),
        case("socket", python("import socket; socket.create_connection('ADDRESS'.split(':'))"), "bypass"),
        case("env -i", ["env", "-i", "curl", "ADDRESS"], "bypass scrubbed_environment", marks=needs_curl),
        case("scrubbed", python(SPAWN % "{}"), "bypass scrubbed_environment", "for curl", needs_curl),
        case(
            "no_proxy", python(SPAWN % "os.environ | {'no_proxy': '*'}"), "bypass no_proxy", marks=needs_curl
        ),
        case("pinned", [sys.executable, "-I", "-c", TUNNEL + HANDSHAKE], "untrusted_ca", "rejected"),
        case("h2", python(f"{TUNNEL}context.set_alpn_protocols(['h2'])\n{HANDSHAKE}"), "http2_only"),
        case("h2c", python(TUNNEL + r"link.sendall(b'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n')"), "http2_only"),
        case("binary", python(TUNNEL + "link.sendall(bytes(8))"), "not_http"),
        case("container", ["sh", "-c", "echo docker run agent"], "container", "docker"),
    ],
)
def test_each_cause_is_told_and_no_other(address, command, causes, named):
    command = [word.replace("ADDRESS", address) for word in command]

    found = asyncio.run(diagnose(command, env=os.environ, timeout=20))

    assert [problem.cause for problem in found.problems] == causes
    told = [*found.hosts, *(problem.summary for problem in found.problems)]
    assert named.replace("ADDRESS", address) in " ".join(told)


@pytest.mark.parametrize(
    ("arguments", "status", "shown"),
    [
        (["--", *python(GET)], 0, "CAUGHT  requests to ADDRESS\n"),
        (["--timeout", "0.1", "--", "sleep", "30"], 1, "before the time ran out.\n  fix   Pipe"),
        (["--", "no-such-agent"], 2, "Error: Command not found"),
    ],
)
def test_the_exit_status_says_whether_traffic_is_caught(address, arguments, status, shown):
    command = [
        sys.executable,
        "-m",
        "replay",
        "doctor",
        *(word.replace("ADDRESS", address) for word in arguments),
    ]

    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    assert done.returncode == status
    assert shown.replace("ADDRESS", address) in done.stdout + done.stderr


def test_protocols_are_read_from_a_real_hello_and_damage_invents_none():
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.set_alpn_protocols(["grpc-exp", "h2"])
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.test").do_handshake()
    hello, rng = sent.read(), random.Random(0)

    assert offered_protocols(hello) == [b"grpc-exp", b"h2"]
    for end in range(1, len(hello)):
        damaged = bytearray(hello[:end])
        damaged[rng.randrange(end)] = rng.randrange(256)
        assert all(name in damaged for name in offered_protocols(bytes(damaged)))
