import sys

import pytest
from click.testing import CliRunner

from replay.cli.main import cli
from replay.store.cassettes import load, save
from replay.traffic.cassette import Cassette, Outcome
from tests.redact.builders import CANARY, answered, post
from tests.support.commands import replay
from tests.support.upstream import Reply, Upstream


def redact(*arguments, **environment):
    return CliRunner().invoke(cli, ["redact", *map(str, arguments)], env=environment)


@pytest.fixture
def file(tmp_path):
    exchanges = answered(post("ann@shop.example")), answered(post(x_api_key=CANARY), CANARY.encode())
    save(Cassette(exchanges, Outcome(0, b"Own3rValue77")), tmp_path / "run.cassette")
    return tmp_path / "run.cassette"


def test_check_names_the_places_and_writes_nothing(file):
    before = file.read_bytes()
    result = redact("--check", file, SHOP_TOKEN="Own3rValue77")
    places = ["exchange 2: request header x-api-key", "exchange 2: response body", "outcome: stdout"]
    assert result.stdout.splitlines() == [f"{file}: {place}" for place in places]
    assert (result.exit_code, file.read_bytes()) == (1, before)
    assert CANARY not in result.output


def test_a_file_cleaned_in_place_passes_the_check_and_stays_private(file):
    file.chmod(0o600)
    mode = file.stat().st_mode
    assert redact(file).exit_code == redact("--check", file).exit_code == 0
    assert CANARY not in repr(load(file))
    assert file.stat().st_mode == mode
    assert redact("--check", "--personal", file).exit_code == 1


def test_personal_keeps_its_salt_and_output_leaves_the_input(file):
    before, out = file.read_bytes(), file.with_name("out.cassette")
    redact(file, "--personal", "-o", out)
    first = load(out)
    redact(out, "--personal")
    assert first.salt and "ann@" not in repr(first)
    assert (load(out), file.read_bytes()) == (first, before)


def test_bad_usage_and_bad_input_exit_with_2(file):
    other = file.with_name("notes.txt")
    other.write_text("no cassette")
    for arguments in (
        [file, file, "-o", other],
        [file, "--check", "-o", other],
        [other],
        [other.with_name("x")],
    ):
        result = redact(*arguments)
        assert (result.exit_code, "Error:" in result.stderr) == (2, True)
    assert other.read_text() == "no cassette"


def test_a_secret_argument_that_the_agent_prints_reaches_neither_the_recording_nor_a_run(tmp_path):
    script = "import sys, urllib.request as r; r.urlopen(sys.argv[1]); print('using', sys.argv[-1])"
    recorded, run = tmp_path / "recorded.cassette", tmp_path / "run.cassette"
    with Upstream(tls=False) as upstream:
        upstream.routes["GET /ping"] = lambda request: Reply.of_json({"ok": True})
        agent = ("--", sys.executable, "-c", script, f"{upstream.url}/ping", "--api-key")
        assert replay("record", "-o", recorded, *agent, "live-9f8e7d6c5b").status == 0

    assert replay("run", recorded, "-o", run, *agent, "other-1a2b3c4d").status == 0
    assert [load(each).outcome.stdout for each in (recorded, run)] == [b"using REDACTED-1\n"] * 2
