"""Output options keep other files, and a command outlasts the reader of its output."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli
from tests.report.campaigns import paid_twice, refund_recording, store_campaign
from tests.support.commands import REPLAY

POLICY = str(Path(__file__).parents[2] / "examples/policy/shop.yaml")
MARKS = ("--", sys.executable, "-c", "open('ran', 'w')")
# Each kind of output: the file's name, and a command that writes it with no agent.
WRITERS = {
    "cassette": ("out.cassette", "redact a.cassette -o {}"),
    "har": ("out.har", "export a.cassette -o {}"),
    "lines": ("out.jsonl", "export a.cassette -o {}"),
    "transcripts": ("runs.jsonl", "score a.cassette run.cassette --fail-on none -o {}"),
    "audit": ("audit.jsonl", f"policy check a.cassette --policy {POLICY} --audit {{}}"),
    "html": ("out.html", "report --html {}"),
    "junit": ("out.xml", "report --junit {}"),
    "markdown": ("out.md", "report --markdown {}"),
    "schema": ("pin.schema.json", "schema pin -o ."),
}
STRANGERS = [
    b"print('agent')\n",
    b"\n",
    b"<!doctype html>\n<title>Replay: my notes</title>",
    b'<?xml version="1.0"?>\n<testsuites name="pytest tests"/>',
    b"## Replay: how we use it\n",
    b'{"log": {"version": "1.2", "creator": {"name": "WebInspector"}, "entries": []}}',
    b'{"id": "1", "input": "2+2", "output": "4", "expected_output": "4"}\n',
    b'{"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A map pin"}',
]


def invoke(line, *more):
    return CliRunner().invoke(cli, [*line.split(), *more], catch_exceptions=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cassette = refund_recording()
    replay.save(cassette, "a.cassette")
    replay.save(paid_twice(cassette).cassette, "run.cassette")
    store_campaign(".replay/results.db", cassette, (paid_twice,), "a.cassette")


def written(kind):
    name, line = WRITERS[kind]
    done = invoke(line.format(name))
    assert done.exit_code != 2, done.output
    return Path(name).read_bytes()


def test_each_output_takes_an_empty_file_and_its_own_kind_and_no_other():
    samples = {kind: written(kind) for kind in WRITERS}

    for kind, (name, line) in WRITERS.items():
        for own in (b"", samples[kind], samples[kind].replace(b"\n", b"\r\n")):
            Path(name).write_bytes(own)
            assert written(kind).endswith(samples[kind])
        for other in (*STRANGERS, *(data for each, data in samples.items() if each != kind)):
            Path(name).write_bytes(other)
            done = invoke(line.format(name))
            assert (done.exit_code, done.stdout) == (2, ""), (kind, other[:60])
            assert f"{name} is not " in done.stderr
            assert Path(name).read_bytes() == other


@pytest.mark.parametrize("content", [b"print('agent')\n", b"x"])
def test_a_refusal_comes_before_the_agent_runs(content):
    Path("mine").write_bytes(content)
    Path("link").symlink_to("mine")
    invoke("export a.cassette -o a.jsonl")
    options = ("--html", "--junit", "--markdown", "--db")

    for words in (
        *(("run a.cassette --no-contain -o", name, *MARKS) for name in ("mine", "link", "missing/../mine")),
        *((f"test a.cassette --no-contain {option} mine", *MARKS) for option in options),
        ("record -o mine", *MARKS),
        ("mutate a.cassette --fault model.503 -o mine",),
        ("import a.jsonl -o mine",),
        ("redact a.cassette -o mine",),
        ("merge .replay/results.db --db mine",),
    ):
        done = invoke(*words)
        assert done.exit_code == 2 and " is not a" in done.stderr, (words, done.output)
        assert Path("mine").read_bytes() == content and not os.path.exists("ran")


@pytest.mark.parametrize(
    "change",
    [bytes, lambda data: data[:-5], lambda data: data[:11] + b"\0\x63" + data[13:]],
    ids=["whole", "cut", "newer"],
)
def test_a_mutant_or_a_run_never_replaces_a_recording(change):
    Path("other").write_bytes(recorded := change(Path("a.cassette").read_bytes()))
    Path("link").symlink_to("other")
    invoke("export run.cassette -o run.jsonl")

    for words in (
        *(("run a.cassette --no-contain -o", name, *MARKS) for name in ("other", "link", "missing/../other")),
        ("mutate a.cassette --fault model.503 -o other",),
        ("import run.jsonl -o other",),
        ("redact run.cassette -o other",),
    ):
        done = invoke(*words)
        assert done.exit_code == 2 and "a recording would be lost" in done.stderr, (words, done.output)
    with pytest.raises(replay.ReplayError, match="a recording would be lost"):
        replay.save(replay.load("run.cassette"), "other")

    assert Path("other").read_bytes() == recorded and not os.path.exists("ran")


def test_a_mutant_replaces_an_empty_file_a_run_and_a_mutant():
    Path("empty").touch()

    for name, fault in (("empty", "model.503"), ("run.cassette", "model.503"), ("run.cassette", "model.429")):
        assert invoke(f"mutate a.cassette --fault {fault} -o {name}").exit_code == 0
        assert replay.load(name).edits[0].specs[0].startswith(fault)


def test_the_api_keeps_other_files_too():
    Path("agent.py").write_text("print(1)")

    with pytest.raises(replay.ReplayError, match="not a Replay cassette"):
        replay.save(refund_recording(), "agent.py")
    with pytest.raises(replay.ReplayError, match="not a Replay cassette"):
        replay.record(MARKS[1:], "agent.py")

    assert Path("agent.py").read_text() == "print(1)"


def test_a_report_does_not_take_the_place_of_results_that_are_yet_to_be_written():
    done = invoke("test a.cassette --db new.db --html new.db", *MARKS)

    assert done.exit_code == 2 and "is to hold the results" in done.stderr


def test_a_database_of_views_alone_is_not_taken_for_a_new_one():
    with closing(sqlite3.connect("mine.db")) as db:
        db.execute("create view one as select 1")
    before = Path("mine.db").read_bytes()

    assert invoke("merge .replay/results.db --db mine.db").exit_code == 2
    assert Path("mine.db").read_bytes() == before


def test_no_schema_is_written_if_one_of_them_is_refused():
    Path("settings.schema.json").write_text("{}")

    assert invoke("schema -o .").exit_code == 2
    assert not os.path.exists("accepted.schema.json")


@pytest.mark.parametrize("kind", ["markdown", "audit"])
def test_a_device_and_a_pipe_are_written_to(kind):
    expected, line, read = written(kind), WRITERS[kind][1], []
    os.mkfifo("pipe")
    reader = threading.Thread(target=lambda: read.append(Path("pipe").read_bytes()), daemon=True)
    reader.start()

    assert invoke(line.format("pipe")).exit_code != 2
    assert invoke(line.format(os.devnull)).exit_code != 2
    reader.join(10)
    assert read == [expected]


def test_an_audit_log_is_appended_to_even_after_a_cut_line():
    first = written("audit")
    Path("audit.jsonl").write_bytes(first + b'{"seq": 3, "to')

    assert written("audit") == first + b'{"seq": 3, "to\n' + first
    assert [json.loads(line)["seq"] for line in first.splitlines()] == [1, 2]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("show a.cassette", 0),
        ("diff a.cassette run.cassette --json", 1),
        ("show missing.cassette", 2),
        ("--help", 0),
        ("report --markdown - --html /dev/stdout --junit late.xml", 0),
    ],
)
def test_a_reader_that_left_changes_nothing(line, status):
    read, write = os.pipe()
    os.close(read)
    with open(write, "wb") as unread:
        done = subprocess.run([REPLAY, *line.split()], stdout=unread, stderr=unread, timeout=120, check=False)

    assert done.returncode == status
    assert os.path.exists("late.xml") == ("late.xml" in line)


def test_a_stdout_that_was_never_open_changes_nothing():
    script = '"$0" report --markdown - --html late.html >&-'
    done = subprocess.run(["sh", "-c", script, REPLAY], capture_output=True, timeout=120, check=False)

    assert (done.returncode, done.stderr) == (0, b"Wrote late.html.\n")
