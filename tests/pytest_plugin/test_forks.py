"""A replayed function reaches nothing real through what the test had open, and still finds it usable."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from replay.store.cassettes import load
from tests.pytest_plugin.projects import all_outcomes, outcomes
from tests.support.commands import run
from tests.support.upstream import Upstream

INHERITED = """
import concurrent.futures, ctypes, mmap, random, select, socket, sqlite3, tempfile, unittest

pytestmark = mark("refund.cassette")

def finish():
    print(agent.work(URL, TASK))

def test_sockets(replayer):
    server, unix = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX)
    unix.bind("service"), unix.listen()
    tcp, local = socket.create_connection(server.getsockname()), socket.socket(socket.AF_UNIX)
    later = socket.socket()
    local.connect("service")
    inbox, udp = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    inbox.bind(("127.0.0.1", 0))
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    ends = [server.accept()[0], unix.accept()[0], inbox, server, unix, child.stdout]

    def work():
        for fd in (tcp.fileno(), local.fileno(), child.stdin.fileno()):
            ctypes.CDLL(None).write(fd, b"pay", 3)
        udp.sendto(b"pay", ("127.0.0.1", port))
        socket.socket.__base__.connect_ex(later, address)  # As C would, past Replay's redirect.
        assert socket.socket(socket.AF_UNIX).connect_ex("service") and tcp.recv(1) == b""
        finish()

    port, address = inbox.getsockname()[1], server.getsockname()
    replayer.call(work)
    assert select.select(ends, [], [], 0.1)[0] == [] and child.communicate()[0] == b""

def test_files(replayer):
    log, folder, nameless = open("log", "w+"), os.open(".", os.O_RDONLY), tempfile.TemporaryFile(buffering=0)
    log.write("first "), log.flush(), nameless.write(b"kept")
    with open("mapped", "w+b") as file:
        file.truncate(4)
        mapped, shared = mmap.mmap(file.fileno(), 4), mmap.mmap(-1, 4)
    shared[:] = b"real"
    reading = open("log")
    databases = [sqlite3.connect(f"{mode}.db", isolation_level=None) for mode in ("wal", "delete")]
    for database, mode in zip(databases, ("wal", "delete")):
        database.executescript(f"pragma journal_mode={mode}; create table fees as select 1 as n")

    def work():
        log.write("second"), log.flush(), nameless.write(b" too"), os.fchmod(reading.fileno(), 0o700)
        os.unlink("careful_agent.py", dir_fd=folder)
        assert shared[:] == b"real"
        mapped[:] = shared[:] = b"fork"
        assert (reading.read(), open("mapped").read()) == ("first second", "fork")
        assert os.pread(nameless.fileno(), 9, 0) == b"kept too"
        for database, mode in zip(databases, ("wal", "delete")):
            database.execute("insert into fees values(2)")
            for each in (database, sqlite3.connect(f"{mode}.db")):
                assert each.execute("select sum(n) from fees").fetchone() == (3,)
        finish()

    replayer.call(work)
    assert (log.tell(), reading.read(), open("mapped").read(), shared[:]) == (6, "first ", "\\0" * 4, b"real")
    assert os.pread(nameless.fileno(), 9, 0) == b"kept" and os.path.exists("careful_agent.py")
    assert os.stat("log").st_mode & 0o100 == 0
    assert [each.execute("select sum(n) from fees").fetchone() for each in databases] == [(1,), (1,)]

def test_threads(replayer):
    pool, loop, local = concurrent.futures.ThreadPoolExecutor(1), asyncio.new_event_loop(), threading.local()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(asyncio.to_thread(int), loop).result(), pool.submit(int).result()
    local.seen = []
    random.seed(1)
    os.register_at_fork(after_in_child=lambda: open("forked", "a").write("x"))

    def work():
        assert open("forked").read() == "x"
        assert local.seen == [] and random.random() == random.Random(1).random()
        local.seen.append(pool.submit(int).result())
        asyncio.run_coroutine_threadsafe(asyncio.to_thread(finish), loop).result()

    replayer.call(work)
    assert local.seen == [] and not os.path.exists("forked")

@mark("refund.cassette", timeout=0.3)
def test_lost_thread(replayer):
    asked, answered = threading.Event(), threading.Event()
    threading.Thread(target=lambda: asked.wait() and answered.set(), name="clerk", daemon=True).start()
    replayer.call(lambda: asked.set() or answered.wait())

@mark("refund.cassette", faults=RESET)
def test_state(replayer):
    ledger, send = open("ledger.txt", "a"), agent.urlopen

    def work():
        def charged(request, *args, **kwargs):
            ledger.write("fee 25\\n" * request.full_url.endswith("/refunds"))
            return send(request, *args, **kwargs)

        agent.urlopen = charged
        finish()

    replayer.call(work)

def test_skip():
    pytest.skip("not today")

def test_subtest(subtests):
    finish()
    with subtests.test():
        assert "noted" == "raised"

class TestOld(unittest.TestCase):
    def test_unittest(self):
        finish()
        self.assertEqual("noted", "raised")
"""
KEPT_ALIVE = """
import http.client, socket, ssl, aiohttp, httpx, requests

CA = os.environ["CA"]
pytestmark = mark(faults="stream.rechunk", upstream_ca=CA)

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
async def test_clients(replayer):
    trust = ssl.create_default_context(cafile=CA)
    plain = http.client.HTTPSConnection(URL[8:], context=trust)
    session, client, pool = requests.Session(), httpx.AsyncClient(verify=trust), aiohttp.ClientSession()

    async def look_up(order):
        plain.request("GET", f"/orders/{order}")
        plain.getresponse().read()
        session.get(f"{URL}/orders/{order}", verify=CA)
        await client.get(f"{URL}/orders/{order}")
        await (await pool.get(f"{URL}/orders/{order}", ssl=trust)).read()

    async def work():
        await look_up("A-1002")
        send = lambda m, p, b: session.request(m, URL + p, json=b, verify=CA).content.splitlines()
        return converse(opening(TASK), send)

    await look_up("A-1003")
    await replayer.call_async(work)
    await look_up("A-1003")
    await pool.close()

@mark(upstream_ca=CA)
@pytest.mark.filterwarnings("error")
def test_other_connection(replayer):
    server, order = socket.create_server(("127.0.0.1", 0)), f"{URL}/orders/A-1001"
    with server, socket.create_connection(server.getsockname()) as database:
        replayer.call(lambda: database.sendall(b"pay") or print(requests.get(order, verify=CA)))
"""
UNCONTAINED = """
def work(name):
    open(name, "w").close()
    return agent.work(URL, TASK)

@mark("refund.cassette")
def test_refused(replayer):
    replayer.call(work, "refused")

@mark("refund.cassette", contain=False)
def test_allowed(replayer):
    replayer.call(work, "allowed")
"""
EXPECTED = {
    "test_sockets": [],
    "test_files": [],
    "test_threads": [],
    "test_lost_thread": ["HANG", "the thread clerk", "`replayer.run`"],
    "test_state[http.reset@tool:issue_refund,how=head]": ["HARM", "ledger.txt"],
    "test_skip": ["not today"],
    "test_subtest": ["assert 'noted' == 'raised'"],
    "test_unittest": ['>       self.assertEqual("noted", "raised")'],
}


@pytest.fixture(scope="module")
def inherited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inherited")
    with Upstream(tls=False) as upstream:
        return outcomes(folder, INHERITED, upstream), folder


@pytest.mark.parametrize("case", EXPECTED)
def test_a_case_passes_or_fails_with_the_reason(inherited, case):
    message = inherited[0][case]

    assert all(part in message for part in EXPECTED[case]) and bool(message) == bool(EXPECTED[case]), message


@pytest.mark.parametrize("name", ["wal.db", "delete.db"])
def test_a_database_that_was_open_keeps_its_rows(inherited, name):
    with closing(sqlite3.connect(inherited[1] / name)) as database:
        assert database.execute("select n from fees").fetchall() == [(1,)]


def test_a_kept_alive_connection_is_recorded_and_then_reaches_nothing(tmp_path, upstream):
    upstream.url = upstream.url.replace("127.0.0.1", "localhost")

    cases = outcomes(tmp_path, KEPT_ALIVE, upstream, "-p", "anyio", "--replay-record=once")

    assert cases["test_clients[stream.rechunk]"] == ""
    assert "is not in the cassette" in cases["test_other_connection"]
    exchanges = load(tmp_path / "cassettes/test_agent/test_clients.cassette").exchanges
    assert [each.request.url for each in exchanges[:4]] == [f"{upstream.url}/orders/A-1002"] * 4
    assert [request.path for request in upstream.requests].count("/orders/A-1002") == 4
    assert len(upstream.refunds) == 1


def test_without_namespaces_a_function_runs_only_if_the_marker_says_so(tmp_path, plain_upstream):
    # A user whom its namespace does not map can make no other.
    unmapped = ("unshare", "--user")
    if not shutil.which("unshare") or run(*unmapped, "true").status:
        unmapped = ()

    cases = all_outcomes(tmp_path, UNCONTAINED, plain_upstream, launcher=unmapped)

    assert "`replayer.run`" in cases["test_refused"] and "contain=False" in cases["test_refused"]
    assert cases["test_allowed"] == "" and not plain_upstream.requests
    assert [(tmp_path / name).exists() for name in ("refused", "allowed")] == [False, True]
