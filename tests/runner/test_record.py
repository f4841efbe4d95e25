import asyncio
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.runner.record import record
from replay.store.cassettes import load
from replay.traffic.cassette import Cassette, Stopped
from replay.traffic.limits import MAX_BODY_BYTES, MIB
from tests.proxy.recording.origin import Origin
from tests.support.commands import REPLAY
from tests.support.processes import eventually, marked

OLD = b"".join(encode(Cassette((), created=1.0)))
WAITS = """
import signal, sys, urllib.request
for path in ("/ok", "/ok", "/stall/1"):
    response = urllib.request.urlopen(sys.argv[1] + path)
    response.readline()
print("ready", flush=True)
signal.pause()
"""


@pytest.fixture(scope="module")
def origin():
    with Origin() as server:
        yield server


@pytest.fixture
def output(tmp_path):
    return tmp_path / "run.cassette"


@pytest.fixture
def existing(output):
    output.write_bytes(OLD)
    return output


@pytest.fixture
def waiting(origin):
    """Starts `replay record` on an agent that has two exchanges behind it and one in flight."""
    started = []

    def start(output):
        command = [REPLAY, "record", "-o", output, "--", sys.executable, "-c", WAITS, origin.url]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **pipes))
        assert started[-1].stdout.readline() == "ready\n"
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def proxy_of(process):
    children = psutil.Process(process.pid).children()
    return next(child for child in children if "replay.runner.proxy.recording" in child.cmdline())


def test_the_command_keeps_its_streams_and_a_good_run_replaces_the_old_file(cli, origin, existing):
    existing.chmod(0o600)
    script = f"curl -sS --data-binary @- {origin.url}/echo; echo aside >&2"

    result = cli("record", "-o", existing, "--personal", "--", "sh", "-c", script, input="ask ann@shop.com")

    assert (result.status, result.stdout) == (0, "ask ann@shop.com")
    assert result.stderr == f"aside\nRecorded 1 exchange in {existing}.\n"
    cassette = load(existing)
    assert cassette.salt
    assert cassette.outcome.stdin == cassette.outcome.stdout == cassette.exchange(1).response.body
    assert cassette.outcome.stdin.startswith(b"ask ")
    assert "ann@shop.com" not in repr(cassette)
    assert os.listdir(existing.parent) == ["run.cassette"]
    assert existing.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("ending", "status", "code"), [("exit 5", 5, 5), ("kill -TERM $$", 143, -15)])
def test_a_failed_run_exits_as_the_agent_did_and_is_saved_beside_the_old_file(
    cli, origin, existing, ending, status, code
):
    result = cli("record", "-o", existing, "--", "sh", "-c", f"curl -sS {origin.url}/denied; {ending}")

    failed = existing.with_name("run.failed.cassette")
    assert (result.status, load(failed).outcome.exit_code) == (status, code)
    assert existing.read_bytes() == OLD
    assert f"{existing} is unchanged. This run is in {failed}." in result.stderr
    assert "holds only errors" in result.stderr


def test_a_command_that_is_not_found_leaves_no_file(cli, output):
    result = cli("record", "-o", output, "--", "no-such-agent")

    assert result.status == 2
    assert "not found: 'no-such-agent'" in result.stderr
    assert os.listdir(output.parent) == []


def test_a_run_with_no_traffic_names_the_likely_causes_and_keeps_the_old_file(origin, existing):
    async def from_a_running_loop():
        record(["curl", "-sS", "--noproxy", "*", f"{origin.url}/ok"], existing, stdin=b"")

    with pytest.raises(ReplayError, match=r"(?s)no traffic.*ignores HTTPS_PROXY.*replay doctor"):
        asyncio.run(from_a_running_loop())

    assert existing.read_bytes() == OLD
    assert os.listdir(existing.parent) == ["run.cassette"]


def test_a_cassette_that_holds_only_telemetry_says_so(plain_upstream, output):
    recording = record(["curl", "-sS", "-d", "{}", f"{plain_upstream.url}/v1/traces"], output, stdin=b"")

    assert "holds only telemetry" in recording.warnings[0]


def test_an_upstream_that_fails_verification_gets_nothing_and_is_named_with_the_fix(existing):
    with Origin(tls=True) as stranger:
        recording = record(["sh", "-c", f"curl -s {stranger.url}/ok; true"], existing, stdin=b"")

    assert stranger.seen == []
    assert f"127.0.0.1:{stranger.server_port} failed verification" in recording.warnings[0]
    assert "--upstream-ca" in recording.warnings[0]
    assert (existing.read_bytes(), recording.path.name) == (OLD, "run.failed.cassette")


def test_an_output_that_cannot_be_a_cassette_is_refused_before_the_agent_runs(tmp_path):
    agent = tmp_path / "agent.sh"
    agent.write_text(f"touch {tmp_path}/ran")

    for output, message in [
        (tmp_path, "it is a folder"),
        (os.devnull, "not a regular file"),
        (agent, "is also the input"),
        (agent / "run.cassette", "cannot write"),
    ]:
        with pytest.raises(ReplayError, match=message):
            record(["sh", agent], output, stdin=b"")

    assert os.listdir(tmp_path) == ["agent.sh"]


@pytest.mark.parametrize("lags", [False, True])
def test_after_kill_9_the_proxy_ends_and_the_file_opens_as_cut(waiting, output, lags):
    process = waiting(output)
    proxy = proxy_of(process)
    assert {each.laddr.ip for each in proxy.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}

    (agent,) = [
        each for each in psutil.Process(process.pid).children(recursive=True) if WAITS in each.cmdline()
    ]
    if lags:  # It then finds both Replay and the agent gone, as it may on a busy machine.
        proxy.suspend()
    process.kill()
    eventually(lambda: agent not in marked(WAITS))
    with suppress(psutil.NoSuchProcess):
        proxy.resume()
    # The proxy shares this pipe, so it closes only when the proxy has ended too.
    assert process.communicate(timeout=60)[1] == ""

    cassette = load(output)
    assert (len(cassette.exchanges), cassette.cut, cassette.outcome) == (2, True, None)


def test_ctrl_c_reaches_the_agent_and_keeps_both_files(waiting, existing):
    process = waiting(existing)

    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)

    cassette = load(existing.with_name("run.failed.cassette"))
    assert (process.returncode, existing.read_bytes()) == (130, OLD)
    assert (len(cassette.exchanges), cassette.outcome.stopped) == (3, Stopped.INTERRUPT)
    assert b"KeyboardInterrupt" in cassette.outcome.stderr
    assert "The run was interrupted" in errors


def test_a_proxy_that_dies_fails_the_recording_and_keeps_the_old_file(waiting, existing):
    process = waiting(existing)

    proxy_of(process).kill()
    process.terminate()
    _, errors = process.communicate(timeout=60)

    assert (process.returncode, existing.read_bytes()) == (2, OLD)
    assert "the recording proxy ended before the agent did" in errors


def test_a_disk_that_fills_leaves_the_traffic_whole_and_fails_the_recording(origin, output):
    fetch = f"curl -sS {origin.url}/ok"
    script = f"{fetch}; head -c 1500000 /dev/urandom | curl -sS --data-binary @- {origin.url}/length; {fetch}"

    result = subprocess.run(
        [REPLAY, "record", "-o", output, "--", "sh", "-c", script],
        input="",
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)),
    )

    assert (result.returncode, result.stdout) == (2, '{"ok": true}1500000{"ok": true}')
    assert f"the recording failed: cannot write {output}: file too large." in result.stderr
    assert (len(load(output).exchanges), load(output).cut) == (1, True)


def test_bodies_past_the_limit_are_passed_on_whole_and_fail_the_recording(cli, origin, output):
    size = MAX_BODY_BYTES + MIB
    script = (
        f"curl -sS {origin.url}/zeros/{size // MIB} | curl -sS --data-binary @- {origin.url}/length; "
        f"curl -sS {origin.url}/ok"
    )

    result = cli("record", "-o", output, "--", "sh", "-c", script)

    assert (result.status, result.stdout) == (2, f'{size}{{"ok": true}}')
    assert "past the limit of 128 MiB" in result.stderr
    assert [each.request.path for each in load(output).exchanges] == ["/ok"]


def test_responses_that_mitmproxy_cannot_carry_fail_the_recording(origin, output):
    command = ["curl", "-s", "--max-time", "30", f"{origin.url}/interim", f"{origin.url}/trailer"]

    with pytest.raises(ReplayError, match=r"sent an interim 103.*could not handle the traffic"):
        record(command, output, stdin=b"", echo=False)

    assert [each.request.path for each in load(output).exchanges] == ["/trailer"]
    assert load(output).outcome.exit_code == 18, "curl should meet a cut response, and not time out"
    assert load(output).cut
