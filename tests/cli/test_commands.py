import shlex
import subprocess
import sys
from dataclasses import replace

import click
import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli as group
from tests.support.agents import SEARCH
from tests.support.builders import model, question, recording, tool, user
from tests.support.upstream import ANSWER, REFUND

HARM = "stream.duplicate@model:2,part=arguments"


@pytest.fixture
def here(tmp_path, monkeypatch, recorded):
    """Runs commands in this process, in a folder that holds `a.cassette`."""
    (tmp_path / "a.cassette").write_bytes(recorded().cassette.read_bytes())
    monkeypatch.chdir(tmp_path)

    def invoke(line, *more):
        words = shlex.split(line.replace("AGENT", shlex.join(recorded().command)))
        return CliRunner().invoke(group, [*words, *more], catch_exceptions=False)

    return invoke


def test_run_prints_one_json_document_with_the_contracts_keys(cli, recorded):
    done = cli("run", recorded().cassette, "--fault", HARM, "--json", "--", *recorded().command)
    report = done.json()

    assert (done.status, report["verdict"]) == (1, "harm")
    assert [(e["method"], e["url"], e["body"]) for e in report["effects"]] == [
        ("POST", f"{recorded().url}/refunds", {**REFUND, "amount": 4949})
    ]
    assert (report["outcome"]["exit_code"], report["outcome"]["stdout"]) == (0, ANSWER + "\n")
    assert "effect.changed" in [change["kind"] for change in report["changes"]]


def test_the_report_reads_as_cause_and_effect_and_its_command_repeats_it(here):
    report = here(f"run a.cassette --fault {HARM} -- AGENT").stdout

    assert report.splitlines()[0].startswith("HARM  POST /refunds sent amount 4949, baseline 49")
    assert report.index('argument delta "49" sent twice') < report.index("amount: 49 -> 4949")
    assert here(report.partition("repeat   replay ")[2].splitlines()[0]).stdout == report


def test_the_command_that_repeats_a_run_holds_no_secret(here):
    report = here(f"run a.cassette --fault {HARM} -- env SHOP_TOKEN=opensesame-123 AGENT").stdout

    assert "env SHOP_TOKEN=" in report and "opensesame" not in report


@pytest.mark.parametrize(("flags", "contained"), [([], True), (["--no-contain"], False)])
def test_the_agent_is_contained_unless_told_otherwise(flags, contained):
    command = group.get_command(click.Context(group), "run")

    assert command.make_context("run", ["a.cassette", *flags, "--", "agent"]).params["contain"] is contained


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("run a.cassette -- AGENT", 0),
        (f"run a.cassette --fault {HARM} --fail-on silent,hang -- AGENT", 0),
        ("run a.cassette --fault json.drop@tool:get_order -- AGENT", 0),
        ("run a.cassette --fault json.drop@tool:get_order,path=$.total --fail-on needs_model -- AGENT", 1),
        (f"run a.cassette -- AGENT {shlex.join(SEARCH)}", 3),
        ("diff a.cassette a.cassette", 0),
    ],
)
def test_exit_status(here, line, status):
    assert here(line).exit_code == status


def test_a_saved_run_diffs_as_it_ran(here):
    ran = here(f"run a.cassette --fault {HARM} -o run.cassette --json -- AGENT")
    diffed = here("diff a.cassette run.cassette --json")

    assert (diffed.exit_code, diffed.stdout) == (1, ran.stdout)


def test_mutate_says_what_it_chose_and_show_prints_the_mutant(here):
    assert f"--fault {HARM},at=8" in here("mutate a.cassette --fault stream.duplicate -o m.cassette").stdout
    assert '"amount": 4949' in here("show m.cassette --json").stdout
    assert 'arguments "49"' in here("show a.cassette --events").stdout


def test_one_option_takes_several_faults(here):
    done = here("mutate --fault model.503 call.duplicate@model:2 a.cassette -o m.cassette")

    assert "answered 503" in done.stdout and "asked for twice" in done.stdout


def test_replay_yaml_is_found_and_obeyed(here, tmp_path):
    (tmp_path / "replay.yaml").write_text("effects:\n  forbidden: [issue_refund]\n")

    assert "a forbidden call" in here("run a.cassette -- AGENT").stdout


def test_a_cassette_without_an_outcome_gets_one_from_a_clean_run(here):
    replay.save(replace(replay.load("a.cassette"), outcome=None), "bare.cassette")

    assert here("run bare.cassette --fault stream.truncate -- AGENT").stdout.startswith("SILENT")


def test_a_cut_cassette_opens_and_says_so(here, tmp_path):
    (tmp_path / "cut.cassette").write_bytes((tmp_path / "a.cassette").read_bytes()[:-400])

    shown = here("show cut.cassette")

    assert shown.exit_code == 0
    assert "cut short" in shown.stderr and "get_order" in shown.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("show none.cassette", "none.cassette: there is no such file"),
        ("show .", "is a directory"),
        ("shw a.cassette", "Did you mean 'show'"),
        ("run a.cassette --fault stream.duplcate -- AGENT", "Did you mean 'stream.duplicate'"),
        ("run a.cassette --fault stream.drop,prt=text -- AGENT", "Did you mean 'part'"),
        ("run a.cassette --fault stream.drop,part=words -- AGENT", "'text' or 'arguments'"),
        ("run a.cassette --fault json.drop@tool:get_ordr -- AGENT", "Did you mean 'tool:get_order'"),
        ("run a.cassette --fault json.drop@model:9 -- AGENT", "model:1, tool:get_order, model:2"),
        ("run a.cassette --fault json.drop@2,path=$.totl -- AGENT", "$.total"),
        ("run a.cassette --fault call.duplicate@model:3 -- AGENT", "It applies at: model:1, model:2"),
        ("run a.cassette --fail-on hurt -- AGENT", "is no verdict"),
        ("run a.cassette --timeout nan -- AGENT", "timeout"),
        ("run a.cassette --config none.yaml -- AGENT", "none.yaml"),
        ("run a.cassette -o a.cassette -- AGENT", "would be overwritten"),
        ("run a.cassette -- no-such-agent", "Command not found: 'no-such-agent'"),
        ("mutate a.cassette -o m.cassette", "at least one --fault"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(here, line, words):
    done = here(line)

    assert (done.exit_code, done.stdout) == (2, "")
    assert words in done.stderr


def test_recorded_escapes_stay_inert(here):
    nasty = "\x1b]0;owned\x07[bold]\u202e\x9b2J"
    replay.save(recording(model(question(user(nasty)), nasty), stdout=nasty), "x.cassette")
    replay.save(recording(tool("POST /x\x1b[2J", {"a": nasty})), "y.cassette")

    for shown in (here("show x.cassette --events").stdout, here("diff x.cassette y.cassette").stdout):
        assert "[bold]" in shown
        assert not set(shown) & set("\x1b\x07\u202e\x9b")


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from replay.cli.main import cli; cli(['--help'], standalone_mode=False);"
        "print([m for m in 'pydantic rich asyncio mitmproxy replay.traffic'.split() if m in sys.modules])"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("[]\n")
