import json
import shlex
import socket
import sys

import pytest
from click.testing import CliRunner

import replay
from replay.cli.main import cli
from replay.judge.checks.rubrics import RUBRICS
from tests.checks.runs import ANSWER, ASK, RUN, Play, passed
from tests.support.builders import question, user
from tests.support.upstream import API_KEY, Reply, Upstream, say

KEY = "judge-key-0123456789"
GRADES = json.dumps(
    {name: {"reason": "So.", "score": 0.1 if name == "fabricated" else 1} for name in RUBRICS}
)


@pytest.fixture(scope="module")
def server():
    with Upstream(tls=False) as upstream:
        yield upstream


@pytest.fixture
def judge(server, tmp_path, monkeypatch):
    """`judge(reply)` grades the baseline with a scripted model that says that."""
    monkeypatch.setenv("REPLAY_HOME", str(tmp_path))
    monkeypatch.setenv("REPLAY_JUDGE_API_KEY", KEY)
    server.requests.clear()

    def grade(reply, api="openai", path="/v1", run=RUN):
        server.script = lambda task, results: say(reply)
        return replay.diff(RUN, run, judge=f"{api}:grader", judge_url=server.url + path)

    return grade


@pytest.mark.parametrize(("api", "path"), [("openai", "/v1"), ("anthropic", "")])
def test_a_judge_scores_each_rubric_once_and_its_key_is_not_kept(judge, server, tmp_path, api, path):
    first, again = (judge(f"Here, {KEY}:\n```json\n{GRADES}\n```", api, path) for _ in range(2))
    [request] = server.requests
    [cached] = (tmp_path / "judgements").iterdir()

    assert first.checks == again.checks
    assert [(check.name, check.score) for check in first.failed_checks] == [("judge.fabricated", 0.1)]
    assert (first.verdict, first.fails) == ("same", True)
    assert json.loads(request.json()["messages"][-1]["content"])["output"] == ANSWER
    assert KEY in str(request.headers)
    assert KEY not in cached.read_text()


@pytest.mark.parametrize(
    "reply",
    [
        "Looks fine!",
        "",
        "[1]",
        *(GRADES.replace("0.1", bad).replace(": 1}", f": {bad}}}") for bad in ("7", "true", "NaN")),
    ],
)
def test_nonsense_is_unknown_and_is_not_cached(judge, reply):
    assert set(passed(judge(reply)).values()) == {None}
    assert None not in passed(judge(GRADES)).values()


def test_a_judge_that_fails_or_is_gone_is_unknown(judge):
    with Upstream(tls=False) as down:
        down.routes["POST */chat/completions"] = lambda request: Reply.of_json(
            {"error": {"message": KEY}}, 401
        )
        refused = replay.diff(RUN, RUN, judge="openai:m", judge_url=f"{down.url}/v1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gone = replay.diff(RUN, RUN, judge="openai:m", judge_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")

    assert {check.passed for check in refused.checks + gone.checks} == {None}
    assert refused.checks[0].detail == "the judge gave no whole answer (HTTP 401)"


def test_an_ended_run_is_not_sent_to_the_judge(judge, server):
    play = Play(RUN).send_all(ASK)
    play.send(question(user("Something new")))

    assert set(passed(judge(GRADES, run=play.end("").cassette)).values()) == {None}
    assert server.requests == []


def test_a_providers_key_is_not_sent_to_another_address(judge, server, monkeypatch):
    monkeypatch.delenv("REPLAY_JUDGE_API_KEY")
    judge(GRADES)

    assert API_KEY not in str(server.requests[0].headers)


def asserts(run):
    assert run["output"] == "", "said too much"


def command(code):
    return shlex.join([sys.executable, "-Sc", code])


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        (lambda run: run["output"] == run["expected_output"], True),
        (lambda run: 0.2, False),
        (lambda run: {"passed": True, "score": 0.2}, True),
        (lambda run: "yes", None),
        (lambda run: 7, None),
        (lambda run: run["nothing"], None),
        (asserts, False),
        (command("import json,sys; print(json.load(sys.stdin)['verdict'] == 'harm')"), False),
        (command("print('{\"score\": 0.9}')"), True),
        (command("print('true'); raise SystemExit(3)"), None),
    ],
)
def test_a_scorer_is_a_function_or_a_command(scorer, expected):
    assert [check.passed for check in replay.diff(RUN, RUN, scorers=scorer).checks] == [expected]


@pytest.mark.parametrize(
    "options",
    [
        {"judge": "gpt-4o"},
        {"judge_url": "http://127.0.0.1/v1"},
        {"judge": "openai:m", "judge_url": "http://me:secret@127.0.0.1/v1"},
        {"scorers": "no_such_module:score"},
        {"scorers": "no-such-command"},
    ],
)
def test_bad_options_are_refused_before_anything_runs(options):
    with pytest.raises(replay.ReplayError, match=r"judge|scorer"):
        replay.diff(RUN, RUN, **options)


def test_runs_are_scored_and_exported_as_json_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_scores.py").write_text(
        "def paid(run):\n    print('hi')\n    return run['effects'][0]['committed']\n"
    )
    replay.save(RUN, "base")
    replay.save(Play(RUN, "http.status@4").send_all().end().cassette, "run")
    done = CliRunner().invoke(
        cli, ["score", "base", "base", "run", "--scorer", "my_scores:paid", "-o", "out", "--json"]
    )
    good, bad = lines = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]

    assert (done.exit_code, json.loads(done.stdout)) == (1, {"runs": lines})
    assert (good["checks"][0]["passed"], bad["checks"][0]["passed"]) == (True, False)
    assert (bad["id"], bad["input"], bad["verdict"]) == ("run", "Refund order A-1001", "silent")
    assert [each["role"] for each in bad["messages"]] == ["user", *["assistant", "tool"] * 2, "assistant"]
