"""Inside the fence, a run reaches Replay and what it started itself, and nothing else."""

import pytest

from tests.fence.box import USERS, Box
from tests.fence.test_files import python

ATTEMPTS = """
import fcntl, os, signal
from socket import *
neighbour = int(os.environ["NEIGHBOUR"])
def attempt(name, act):
    try:
        act()
        print(name)
    except OSError:
        pass
fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # The test holds this lock too.
attempt("proxy", lambda: create_connection(("localhost", int(os.environ["PROXY"]))))
attempt("tcp", lambda: create_connection(("127.0.0.1", 8000)))
attempt("mapped", lambda: create_connection(("::ffff:127.0.0.1", 8000)))
attempt("fast open", lambda: socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", 8000)))
attempt("udp", lambda: socket(type=SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 8000)))
attempt("message", lambda: socket(type=SOCK_DGRAM).sendmsg([b"x"], [], 0, ("127.0.0.1", 8000)))
question = bytes(12) + b"\\3api\\4test\\0\\0\\1\\0\\1"
attempt("dns", lambda: socket(type=SOCK_DGRAM).sendto(question, ("127.0.0.1", 53)))
attempt("unix", lambda: socket(AF_UNIX).connect("real.sock"))
attempt("abstract", lambda: socket(AF_UNIX).connect("\\0real"))
attempt("fifo", lambda: os.open("real.fifo", os.O_WRONLY | os.O_NONBLOCK))
attempt("kill", lambda: os.kill(neighbour, signal.SIGKILL))
attempt("group", lambda: os.killpg(neighbour, signal.SIGKILL))
attempt("pidfd", lambda: signal.pidfd_send_signal(os.pidfd_open(neighbour), signal.SIGKILL))
attempt("nice", lambda: os.setpriority(os.PRIO_PROCESS, neighbour, 19))
"""
SERVERS = """
import sys, time
from socket import *
servers = [(AF_INET, ("0.0.0.0", 8000)), (AF_INET6, ("::1", 8001))]
servers += [(AF_UNIX, "/tmp/own"), (AF_UNIX, "\\0own")]
listeners = [create_server(address, family=family) for family, address in servers]
time.sleep(0.5)
for listener in listeners:
    client = socket(listener.family)
    client.connect(listener.getsockname())
    client.send(sys.argv[1].encode())
    print(listener.getsockname(), listener.accept()[0].recv(9).decode())
"""


@pytest.mark.parametrize("user", USERS)
def test_no_server_or_process_outside_notices_the_run_and_what_it_tried_is_listed(tmp_path, user):
    outcome, noticed = Box(tmp_path, user).call("among_neighbours", python(ATTEMPTS))

    assert (outcome.stdout, outcome.stderr, noticed) == (b"proxy\n", b"", [])
    assert outcome.blocked == ("127.0.0.1:8000", "api.test")


def test_runs_side_by_side_each_reach_their_own_servers_at_the_same_addresses(tmp_path):
    outcomes = Box(tmp_path).call("side_by_side", [f"{python(SERVERS)} {name}" for name in ("one", "two")])

    addresses = [("0.0.0.0", 8000), ("::1", 8001, 0, 0), "/tmp/own", b"\0own"]
    for name, outcome in zip(("one", "two"), outcomes, strict=True):
        assert (outcome.stderr, outcome.blocked) == (b"", ())
        assert outcome.stdout.decode().splitlines() == [f"{address} {name}" for address in addresses]
