"""The virtual clock in a real Node process. The waits here would take hours in real time."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from replay.runner.replaying import Agent
from replay.runner.runners import open_runner
from replay.traffic.cassette import Stopped
from replay.traffic.http import Chunk, Ending
from tests.runner.scripted import BASELINE, URLS, case, opened

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
HOUR, LIMIT = 3600, 100_000
_INTERPRETER = f"""
const {{ exec, execSync, spawn }} = require("node:child_process");
const {{ setTimeout: sleep }} = require("node:timers/promises");
const http = require("node:http");
const urls = {list(URLS)};
const get = async (secure, options) => (await fetch(urls[+secure], options)).text();
const code = require("node:fs").readFileSync(0, "utf8");
eval(`(async () => {{ ${{code || "http.get(urls[0], (answer) => answer.resume())"}} }})()`);
"""


def interpreter(folder, *launcher, **options):
    (folder / "agent.js").write_text(_INTERPRETER)
    return Agent((*launcher, "node", "agent.js"), cwd=str(folder), **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    agent = interpreter(tmp_path_factory.mktemp("node"), timeout=LIMIT)
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        runner = loop.run(stack.enter_async_context(open_runner(agent, BASELINE)))
        try:
            loop.run(runner.speed_up())
            assert not runner.notes
            yield lambda code, **changes: loop.run(asyncio.wait_for(runner.run(case(code, **changes)), 60))
        finally:
            loop.run(stack.aclose())


def printed(run):
    assert run.outcome.exit_code == 0, run.outcome.stderr.decode()
    return run.outcome.stdout.decode().strip()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


WAITS = {
    "timeout": "setTimeout(() => {}, 3600e3)",
    "interval": "let n = 0; const t = setInterval(() => ++n === 6 && clearInterval(t), 600e3)",
    "abort signal": "await sleep(9000e3, 0, { signal: AbortSignal.timeout(3600e3) }).catch(() => {})",
    "refreshed": "const t = setTimeout(() => {}, 2400e3); await sleep(1200e3); t.refresh()",
    "cleared": "clearTimeout(setTimeout(() => {}, 60e3).unref()); await sleep(3600e3)",
    "idle sub-process": "const cat = spawn('cat'); await sleep(3600e3); cat.kill()",
    "another Node": "exec(`node -e 'setTimeout(() => {}, 3600e3)'`, { timeout: 9000e3 })",
}


@pytest.mark.parametrize("wait", ["abort signal", *(slow(each) for each in WAITS if each != "abort signal")])
def test_a_wait_takes_its_time_in_the_trace(run, wait):
    done = run(WAITS[wait])

    assert printed(done) == ""
    assert done.outcome.duration == pytest.approx(HOUR, abs=30)


def test_every_way_of_telling_the_time_agrees_and_sleepers_wake_in_order(run):
    done = run("""
        const clocks = [
            Date.now, () => +new Date(), () => Date.parse(Date()), () => performance.now(),
            () => +new (class extends Date {})(), () => process.uptime() * 1e3,
            () => process.hrtime()[0] * 1e3, () => Number(process.hrtime.bigint()) / 1e6,
        ];
        const before = clocks.map((clock) => clock());
        await Promise.all([3600, 100, 400, 200].map((s) => sleep(s * 1e3).then(() => console.log(s))));
        console.log(...new Set(clocks.map((clock, at) => Math.round((clock() - before[at]) / 60e3))));
        console.log(new Date() instanceof Date, new Date(0).constructor === Date, +new Date(5));
    """)

    assert printed(done).split() == ["100", "200", "400", "3600", "60", "true", "true", "5"]


@pytest.mark.parametrize(("timeout", "result", "took"), [(100, "TimeoutError", 100), slow(900, "49", 200)])
def test_a_delay_and_a_timeout_race_as_in_real_time(run, timeout, result, took):
    done = run(
        f"console.log(await get(true, {{ signal: AbortSignal.timeout({timeout}e3) }}).catch((e) => e.name))",
        delay=200,
    )

    assert result in printed(done)
    assert done.outcome.duration == pytest.approx(took, abs=30)


@pytest.mark.slow
def test_each_piece_of_a_slow_body_renews_a_sockets_timeout(run):
    done = run(
        """http.get(urls[0], { timeout: 700e3 }, (answer) => answer.pipe(process.stdout))
               .on("timeout", () => process.exit(1))""",
        chunks=tuple(Chunk(b"x", delay=600) for _ in range(6)),
    )

    assert printed(done) == "xxxxxx"
    assert done.outcome.duration == pytest.approx(HOUR, abs=30)


@pytest.mark.slow
def test_a_hang_meets_the_limit_and_a_suspended_agent_is_resumed(run):
    code = "http.get(urls[0], { agent: new http.Agent() }, (answer) => answer.pipe(process.stdout))"
    hung = run(code, status=0, chunks=(), ending=Ending.STALL).outcome
    resumed = run(code, signal="STOP", delay=HOUR)

    assert (hung.stopped, hung.duration) == (Stopped.TIMEOUT, pytest.approx(LIMIT, abs=30))
    assert "49" in printed(resumed)
    assert resumed.outcome.duration == pytest.approx(HOUR, abs=30)


NO_JUMP = {
    "requests in flight": "for (let n = 0; n < 20; n++) await get(n % 2)",
    "the thread pool": "await new Promise((end) => require('crypto').pbkdf2('a', 'b', 4e5, 8, 'sha1', end))",
    "a sub-process": "await new Promise((done) => exec('sleep 0.3', done))",
    "what a timer starts in a run of jumps": """
        const { pbkdf2 } = require('crypto');
        for (let n = 0; n < 30; n++) {
            await sleep(500);
            if (n % 5 === 2) await new Promise((end) => pbkdf2('a', 'b', 4e4, 8, 'sha1', end));
            if (n % 5 === 4) await new Promise((done) => exec('sleep 0.05', done));
        }
    """,
    "a loop of its own": "try { execSync('mkfifo a; exec cat 0<>a', { timeout: 300 }) } catch {}",
    "a worker's timer": """
        const worker = new (require("worker_threads").Worker)("setTimeout(() => {}, 300)", { eval: true });
        await new Promise((done) => worker.on("exit", done));
    """,
}


@pytest.mark.parametrize(
    "work", ["a sub-process", *(slow(each) for each in NO_JUMP if each != "a sub-process")]
)
def test_time_does_not_jump_past_work(run, work):
    done = run(
        f"const limit = setTimeout(() => process.exit(1), 600e3);\n{NO_JUMP[work]}\nclearTimeout(limit)"
    )

    assert printed(done) == ""
    assert done.outcome.duration < 60


def test_later_runs_find_what_the_clean_run_compiled_and_hand_on_the_usual_options(run):
    done = run("""
        const { REPLAY_COMPILED, NODE_OPTIONS } = process.env;
        console.log(require("node:fs").readdirSync(REPLAY_COMPILED).length, NODE_OPTIONS.split(" ")[0]);
    """)

    assert printed(done) == "1 --require"


@pytest.mark.slow
def test_an_agent_that_cannot_have_the_cache_still_has_the_clock(tmp_path):
    agent = replace(interpreter(tmp_path, timeout=LIMIT), command=("node", "--use-bundled-ca", "agent.js"))

    runner, (outcome,) = opened(agent, case(WAITS["timeout"]))

    assert runner.notes[0].startswith("Node compiles in each run")
    assert (outcome.exit_code, outcome.duration) == (0, pytest.approx(HOUR, abs=30))


@pytest.mark.slow
def test_outside_a_world_node_keeps_real_time(tmp_path):
    runner, _ = opened(interpreter(tmp_path, contain=False))

    assert "only in a disposable world" in runner.notes[0]
