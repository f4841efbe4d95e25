"""The virtual clock, through a real fork server. The waits here would take hours in real time."""

import asyncio
import socket
import textwrap
import threading
from types import SimpleNamespace

import pytest

from replay.runner.clock import Clock, Listener
from replay.runner.resting import Rest
from replay.traffic.cassette import Stopped
from replay.traffic.http import Chunk, Ending
from tests.runner.scripted import case, interpreter, kept_open, opened

HOUR, LIMIT = 3600, 100_000


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with kept_open(interpreter(tmp_path_factory.mktemp("clock"), timeout=LIMIT)) as (runner, wait):
        yield lambda code, **changes: wait(asyncio.wait_for(runner.run(case(code, **changes)), 60))


def printed(run):
    assert run.outcome.exit_code == 0, run.outcome.stderr.decode()
    return run.outcome.stdout.decode().strip()


WAITS = {
    "sleep": "time.sleep(3600)",
    "event": "threading.Event().wait(3600)",
    "semaphore": "threading.Semaphore(0).acquire(timeout=3600)",
    "queue": "try: queue.Queue().get(timeout=3600)\nexcept queue.Empty: pass",
    "simple queue": "try: queue.SimpleQueue().get(timeout=3600)\nexcept queue.Empty: pass",
    "select": "select.select([os.pipe()[0]], [], [], 3600)",
    "poll": "select.poll().poll(3600_000)",
    "socket": "a, b = socket.socketpair(); a.settimeout(3600)\ntry: a.recv(1)\nexcept socket.timeout: pass",
    "asyncio": "asyncio.run(asyncio.sleep(3600))",
    "thread of asyncio": "asyncio.run(asyncio.to_thread(time.sleep, 3600))",
    "timer": "t = threading.Timer(3600, int); t.start(); t.join()",
    "join": "t = threading.Thread(target=time.sleep, args=[9000], daemon=True); t.start(); t.join(3600)",
    "pool": "list(concurrent.futures.ThreadPoolExecutor(4).map(time.sleep, [900, 3600, 1800]))",
    "alarm": "signal.signal(signal.SIGALRM, lambda *_: 1 / 0); signal.alarm(3600)\n"
    "try: time.sleep(9000)\nexcept ZeroDivisionError: pass",
    "idle sub-process": "cat = subprocess.Popen('cat', stdin=-1); time.sleep(3600); cat.communicate()",
    "thread on a plain lock": "lock = threading.Lock(); lock.acquire()\n"
    "threading.Thread(target=lock.acquire, daemon=True).start(); time.sleep(3600)",
    "one worker of an idle pool": "pool = concurrent.futures.ThreadPoolExecutor(8)\n"
    "list(pool.map(time.sleep, [1] * 8))\nfor _ in range(20): pool.submit(time.sleep, 180).result()",
    "thread on a pipe": "threading.Thread(target=os.read, args=[os.pipe()[0], 1], daemon=True).start()\n"
    "time.sleep(3600)",
    "thread that outlives main": "threading.Thread(target=time.sleep, args=[3600]).start()",
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_takes_its_time_in_the_trace(run, wait):
    done = run(WAITS[wait])

    assert printed(done) == ""
    assert done.outcome.duration == pytest.approx(HOUR, abs=30)


def test_every_way_of_telling_the_time_agrees(run):
    done = run("""
        import calendar, logging
        class Holder: timer = time.monotonic
        clocks = [
            time.time, time.perf_counter, Holder().timer, lambda: time.monotonic_ns() / 1e9,
            lambda: datetime.datetime.now().timestamp(), lambda: calendar.timegm(time.gmtime()),
            lambda: datetime.datetime.now(datetime.timezone.utc).timestamp(),
            lambda: logging.makeLogRecord({}).created, asyncio.new_event_loop().time,
        ]
        before = [clock() for clock in clocks]
        time.sleep(3600)
        print({round((clock() - then) / 60) for clock, then in zip(clocks, before)})
        print(type(datetime.datetime.now()) is datetime.datetime)
    """)

    assert printed(done) == "{60}\nTrue"


def test_sleepers_wake_in_order(run):
    done = run("""
        def nap(seconds): time.sleep(seconds); print(seconds)
        for seconds in (300, 100, 400, 200): threading.Thread(target=nap, args=[seconds]).start()
    """)

    assert printed(done).split() == ["100", "200", "300", "400"]


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(("timeout", "result", "took"), [(600, "timed out", 600), (9000, "49", HOUR)])
def test_a_delay_and_a_timeout_race_as_in_real_time(run, secure, timeout, result, took):
    done = run(
        f"try: print(fetch({secure}, {timeout}))\nexcept OSError as error: print(error)\nfetch(not {secure})",
        delay=HOUR,
    )

    assert result in printed(done)
    assert done.exchanges[1].started == pytest.approx(took, abs=30)


def test_each_piece_of_a_slow_body_renews_the_timeout(run):
    done = run("print(fetch(True, 700))", chunks=tuple(Chunk(b"x", delay=600) for _ in range(6)))

    assert printed(done) == "xxxxxx"
    assert done.outcome.duration == pytest.approx(HOUR, abs=30)


@pytest.mark.parametrize(
    "code",
    [
        "fetch(True)",
        "threading.Event().wait()",
        "while True: time.sleep(30_000)",
        "asyncio.run(asyncio.Event().wait())",
    ],
)
def test_a_hang_meets_the_limit(run, code):
    outcome = run(code, status=0, chunks=(), ending=Ending.STALL).outcome

    assert outcome.stopped is Stopped.TIMEOUT
    assert outcome.duration == pytest.approx(LIMIT, abs=30)


def test_no_time_passes_for_an_agent_that_is_being_ended(run):
    done = run("""
        while True:
            try: urllib.request.urlopen("http://shop.test/unrecorded", timeout=600)
            except OSError: pass
    """)

    assert (done.outcome.stopped, len(done.exchanges)) == (Stopped.MISS, 1)
    assert done.outcome.duration < 60


def test_a_suspended_agent_is_resumed_on_the_same_clock(run):
    done = run("print(fetch())", signal="STOP", delay=HOUR)

    assert "49" in printed(done)
    assert done.outcome.duration == pytest.approx(HOUR, abs=30)


NO_JUMP = {
    "requests in flight": "for n in range(40): fetch(n % 2, 600)",
    "requests from many threads": """
        list(concurrent.futures.ThreadPoolExecutor(8).map(fetch, [0, 1] * 20, [600] * 40))
    """,
    "a large request": "urllib.request.urlopen('https://shop.test/notes', b' ' * 1_500_000, 600).read()",
    "threads that start and end": """
        for _ in range(200):
            done = threading.Event(); threading.Thread(target=done.set).start(); assert done.wait(600)
    """,
    "a pool that is handed work": """
        pool = concurrent.futures.ThreadPoolExecutor(4)
        for n in range(300): pool.submit(sum, range(n * 100)).result(600)
    """,
    "a working thread": """
        done = threading.Event()
        threading.Thread(target=lambda: (sum(range(3_000_000)), done.set())).start()
        assert done.wait(600)
    """,
    "a wait inside C": """
        import ctypes
        done = threading.Event()
        threading.Thread(target=lambda: (ctypes.CDLL(None).usleep(100_000), done.set())).start()
        assert done.wait(600)
    """,
    "a sub-process": "subprocess.run(['sleep', '0.2'], capture_output=True, timeout=600, check=True)",
    "a sub-process that an alarm will wake": """
        code = "import signal; signal.signal(14, print); signal.setitimer(0, 0.2); signal.pause()"
        subprocess.run([sys.executable, "-Sc", code], capture_output=True, timeout=600, check=True)
    """,
    "a plain lock with a timeout": """
        done, lock = threading.Event(), threading.Lock(); lock.acquire()
        threading.Thread(target=lambda: (lock.acquire(timeout=0.2), done.set())).start()
        assert done.wait(600)
    """,
    "sub-processes that pass work on": """
        subprocess.run("seq 300000 | cat | sort | cat", shell=True, capture_output=True, timeout=600)
    """,
    "a fork": """
        read, write = os.pipe()
        if not os.fork(): time.sleep(0.1); os.write(write, b'x'); os._exit(0)
        assert select.select([read], [], [], 600)[0]
    """,
}


SPINNER = """
def spin():
    while True: time.sleep(0.1)
threading.Thread(target=spin, daemon=True).start()
"""


@pytest.mark.parametrize("beside", ["", SPINNER], ids=["alone", "beside a spinner"])
@pytest.mark.parametrize("work", NO_JUMP)
def test_time_does_not_jump_past_work(run, work, beside):
    done = run(beside + textwrap.dedent(NO_JUMP[work]))

    assert printed(done) == ""
    assert done.outcome.duration < 60


def test_time_does_not_jump_while_a_server_other_than_ours_is_thinking(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer_late():
            with server.accept()[0] as client:
                threading.Event().wait(0.2)
                client.sendall(b"late")

        threading.Thread(target=answer_late, daemon=True).start()
        code = f"print(socket.create_connection({server.getsockname()}, 600).recv(4))"
        runner, [outcome] = opened(interpreter(tmp_path, contain=False), case(code))

    assert runner.is_fast
    assert outcome.stdout == b"b'late'\n"


def test_a_busy_loop_meets_the_limit_in_real_time(tmp_path):
    runner, [outcome] = opened(interpreter(tmp_path, timeout=3), case("time.sleep(2.7)\nwhile True: pass"))

    assert runner.is_fast
    assert outcome.stopped is Stopped.TIMEOUT


def test_a_held_clock_keeps_real_time():
    lone_process = SimpleNamespace(is_alone=lambda: True)

    async def skipped():
        clock = Clock()
        with socket.create_server(("127.0.0.1", 0)) as server, Listener.like(server) as listener:
            async with clock.shared(listener, lambda: True, Rest(lone_process, False)):
                with clock.held():
                    clock.skip_to(soon := clock.sleep(0.05))
                    await soon
                while_held = clock.skipped
                clock.skip_to(later := clock.sleep(HOUR))
                await asyncio.wait_for(later, 60)
        return while_held, clock.skipped

    assert asyncio.run(skipped()) == (0, pytest.approx(HOUR, abs=30))
