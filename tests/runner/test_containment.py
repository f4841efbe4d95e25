import asyncio
import os
import random
import select
import socket
import sys

import pytest

from replay.agent.attempts import question
from replay.runner.sandbox import CannotContain, Sandbox

CONNECT = """
import socket
def attempt(host, port):
    try:
        socket.create_connection((host, port), 5).close()
        print("reached")
    except ConnectionRefusedError:
        print("refused")
"""


def run(code, contain=True):
    async def main():
        async with Sandbox.open(contain) as sandbox:
            code_with_port = f"{CONNECT}proxy = {sandbox.listener.getsockname()[1]}\n{code}"
            return await sandbox.run([sys.executable, "-S", "-c", code_with_port], env=os.environ)

    try:
        outcome = asyncio.run(main())
    except CannotContain as refusal:
        pytest.skip(refusal.why)
    assert outcome.stderr == b""
    return outcome


def test_only_a_contained_agent_is_kept_from_the_hosts_loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        code = f"attempt('localhost', {port}); attempt('127.0.0.1', proxy)"

        contained = run(code)
        assert select.select([server], [], [], 0)[0] == []
        free = run(code, contain=False)

    assert (contained.stdout, contained.blocked) == (b"refused\nreached\n", (f"127.0.0.1:{port}",))
    assert (free.stdout, free.blocked) == (b"reached\nreached\n", ())


def test_names_and_addresses_are_listed_once_and_nothing_leaves_the_namespace():
    outcome = run(r"""
assert socket.if_nameindex()[0][1] == "lo"
socket.socket().bind(("192.0.2.1", 0))  # Only in the namespace is this address our own.
attempt("192.0.2.1", 443)
attempt("192.0.2.1", 443)
for name in (b"\3api\4test", b"\3api\4test\4corp"):
    socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(12) + name + b"\0\0\1\0\1", ("127.0.0.1", 53))
""")

    assert (outcome.stdout, outcome.blocked) == (b"refused\nrefused\n", ("192.0.2.1:443", "api.test"))


def test_waiting_for_a_server_of_its_own_or_resetting_a_connection_is_not_blocked():
    outcome = run("""
import struct
attempt("localhost", 8000)
server = socket.create_server(("127.0.0.1", 8000))
attempt("localhost", 8000)
client = socket.create_connection(("127.0.0.1", proxy))
client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
client.close()
""")

    assert (outcome.stdout, outcome.blocked) == (b"refused\nreached\n", ())


def test_a_contained_agent_keeps_its_user_and_inherits_only_its_streams():
    outcome = run("import os; print(os.getuid(), os.getgid(), len(os.listdir('/proc/self/fd')))")

    assert outcome.stdout.decode() == f"{os.getuid()} {os.getgid()} 4\n"


def test_a_damaged_dns_question_gives_a_plain_name_or_none():
    rng = random.Random(0)
    whole = bytes(12) + b"\3API\4test\0\0\1\0\1"
    assert question(whole) == "api.test"
    for _ in range(2000):
        damaged = bytearray(whole[: rng.randint(1, len(whole))])
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        assert set(question(bytes(damaged))) <= set("abcdefghijklmnopqrstuvwxyz0123456789.-_")
