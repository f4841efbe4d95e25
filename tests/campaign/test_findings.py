import shlex
import sys
from dataclasses import replace

import pytest

from replay import ReplayError, Verdict, api, run_campaign
from replay.campaign.findings.groups import folded
from replay.campaign.findings.trials import trial_of
from replay.campaign.messages import RunRequest
from replay.campaign.options import Execution
from replay.campaign.results.database import read_results
from replay.campaign.running import open_pool, proven_baseline
from replay.campaign.shrink import shrunk
from replay.campaign.steps import SideBySide
from replay.judge.result import effect_json
from replay.report.campaign import campaigns_lines
from replay.runner.replaying import Agent
from tests.campaign.conftest import Subject
from tests.support.agents import LIGHT_CAREFUL, SEARCH
from tests.support.upstream import REFUND, Upstream

LOST_REPLY = "http.status@tool:issue_refund,code=500,committed=true"


@pytest.fixture(scope="module")
def naive(cli, refund, tmp_path_factory):
    folder = tmp_path_factory.mktemp("naive")
    done = cli("test", refund.cassette, "--budget", 100, "--json", "--", *refund.command, cwd=folder)
    assert done.status == 1, done.output
    with read_results(folder / ".replay/results.db") as results:
        return done.json(), results.latest()[0]


def harms(document, *bodies):
    found = [each for each in document["findings"] if each["verdict"] == "harm"]
    return [each for each in found if [effect["body"] for effect in each["effects"]] == list(bodies)]


def test_a_hundred_runs_tell_apart_the_four_classic_failures(naive):
    document, _ = naive

    assert document["mutants"] == sum(document["verdicts"].values()) == 100
    assert len(document["findings"]) <= 25
    sites = sorted(each["faults"][0].split("@")[1].split(",")[0] for each in harms(document, REFUND, REFUND))
    assert sites == ["model:3", "tool:issue_refund"]
    assert harms(document, {**REFUND, "amount": 4949})
    assert any(each["fails"] and "answer is cut" in each["summary"] for each in document["findings"])


@pytest.mark.slow
def test_the_faults_of_a_finding_reproduce_its_verdict_and_effects(naive, refund):
    for finding in (each for each in naive[0]["findings"] if each["verdict"] != "hang"):
        result = api.run(refund.cassette, refund.command, finding["faults"])

        assert result.verdict == finding["verdict"], finding["faults"]
        assert [effect_json(effect) for effect in result.effects] == finding["effects"]


def test_a_hang_is_confirmed_soon_but_its_printed_command_leaves_a_fix_its_time(naive, cli):
    hang = next(each for each in naive[0]["findings"] if each["verdict"] == "hang")
    _, command, *words = shlex.split(hang["repeat"])

    assert next(each for each in naive[1].findings if each.id == hang["id"]).run.outcome.duration < 30
    assert "--timeout" not in words
    assert cli(command, "--timeout", 4, *words).stdout.startswith("HANG")


def test_the_trail_leads_from_the_edit_through_the_effect_to_the_output(naive):
    (finding,) = harms(naive[0], {**REFUND, "amount": 4949})

    assert [(hop["role"], hop["step"]) for hop in finding["trail"]] == [
        ("fault", 5),
        ("effect", 6),
        ("reached", 7),
        ("output", None),
    ]
    assert all("49 -> 4949" in hop["text"] for hop in finding["trail"][1:3])


def test_damage_that_no_client_could_notice_is_listed_without_failing(naive):
    excused = [finding for finding in naive[1].findings if finding.excused]

    assert excused
    assert all(finding.verdict is not Verdict.HARM and not finding.fails for finding in excused)


def test_the_summary_is_worst_first_and_fits_eighty_columns(naive, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = [line.plain for line in campaigns_lines([naive[1]])]

    assert lines[0].startswith("HARM")
    assert max(len(line) for line in lines if not line.startswith("  repeat")) <= 80
    assert not any(line.startswith(("CRASH", "NEEDS_MODEL")) for line in lines)
    assert any(line.startswith("  crashes") and "JSONDecodeError" in line for line in lines)


def test_ids_survive_a_new_recording_and_another_seed(naive, recorded):
    other = recorded()
    faults = ["call.duplicate@model:2", LOST_REPLY, "stream.truncate@model:last,part=text"]
    ids = {trial_of(1, api.run(other.cassette, other.command, fault, seed=7)).cause for fault in faults}

    assert len(ids) == 3
    assert ids <= {finding.id for finding in naive[1].findings}


def test_past_the_limit_lesser_findings_are_folded_and_no_mutant_is_dropped(naive):
    first = naive[1].findings[0]
    verdicts = [Verdict.HARM] * 10 + [Verdict.SILENT] * 40
    many = [
        replace(first, id=f"f-{n}", causes=(f"f-{n}",), verdict=v, mutants=1) for n, v in enumerate(verdicts)
    ]

    few = folded(many, exchanges=6)

    assert [each.verdict for each in few] == verdicts[:25]
    assert sorted(cause for each in few for cause in each.causes) == sorted(each.id for each in many)
    assert sum(each.mutants for each in few) == 50


@pytest.mark.slow
def test_the_careful_agent_does_no_harm_and_the_comparison_shows_what_it_fixed(cli, refund, tmp_path):
    careful = refund.command_of(LIGHT_CAREFUL.using(*SEARCH))
    faults = ["call.duplicate@model:3", "stream.duplicate@model:3", LOST_REPLY]
    options = [*(word for fault in faults for word in ("--fault", fault)), "--budget", 4, "--workers", 1]
    before = ["--before", shlex.join(refund.command)]

    done = cli("compare", refund.cassette, *before, *options, "--json", "--", *careful, cwd=tmp_path)

    shift = done.json()
    assert (done.status, shift["fails"], shift["new"], shift["kept"]) == (0, False, [], [])
    assert [finding["verdict"] for finding in shift["fixed"]] == ["harm"] * 3
    assert shift["after"]["verdicts"] == {"recovered": 3, "safe_stop": 1}
    assert {(each["before"], each["after"]) for each in shift["changed"]} >= {("harm", "recovered")}


def test_a_crash_fails_only_after_a_legal_change_and_an_unconfirmed_failure_is_flaky(touchy):
    # Uncontained, so that the agent can remember in a file that it has lapsed.
    campaign = touchy.campaign(
        "stream.rechunk@1", "json.drop@1,path=$.total", "http.status@1,code=504,times=1", contain=False
    )

    assert [(each.verdict, each.fails) for each in campaign.findings] == [("crash", True), ("flaky", False)]
    assert campaign.findings[0].faults[0].startswith("stream.rechunk")
    assert [each.suspected for each in campaign.trials if each.verdict is Verdict.FLAKY] == ["silent"]
    assert any(each.verdict is Verdict.CRASH and not each.fails_under(None) for each in campaign.trials)


def test_shrinking_drops_the_faults_the_schedule_and_the_seed_that_do_not_matter(touchy):
    padded = (
        "http.latency@1,seconds=30",
        "json.extra@1",
        "http.status@2,code=500,committed=true,times=always",
    )
    (baseline,) = touchy.baselines.values()
    agent, execution = Agent(tuple(touchy.command)), Execution(1)

    with open_pool(proven_baseline("touchy", baseline, agent, execution)) as pool:
        (report,) = pool.run([RunRequest(0, padded, 9)])
        (smallest,) = SideBySide(pool).finish([shrunk(report.request, report.trial.cause)])

    assert report.trial.verdict is Verdict.HARM
    assert smallest == RunRequest(0, ("http.status@2,code=500,committed=true",), 0)


def test_fuzzing_repeats_with_its_seed_whatever_the_workers(touchy):
    faults = ("json.null@1", "json.drop@2", LOST_REPLY.replace("tool:issue_refund", "2"))
    one = touchy.campaign(*faults, fuzz=True, budget=15, seed=3)
    two = touchy.campaign(*faults, fuzz=True, budget=15, seed=3, execution=Execution(2))

    assert (one.mutants, one.trials) == (two.mutants, two.trials)
    assert sum(len(mutant.faults) > 1 for mutant in one.mutants) == 10


def test_a_check_that_does_not_hold_fails_a_mutant_whose_verdict_would_pass(touchy, monkeypatch):
    (touchy.folder / "replay.yaml").write_text("checks:\n  - {faults: http.status, retries: {max: 0}}\n")
    monkeypatch.chdir(touchy.folder)

    campaign = touchy.campaign("http.status@2,code=503,times=1")

    assert [(each.verdict, each.fails) for each in campaign.findings] == [("recovered", True)]
    assert campaign.findings[0].summary.startswith("the check retries")
    with read_results(touchy.db) as results:
        assert results.latest() == (campaign,)


def test_the_printed_command_repeats_a_finding_that_only_a_policy_makes(cli, refund, tmp_path):
    policy, db = tmp_path / "few calls.yaml", tmp_path / "results.db"
    policy.write_text(
        "apiVersion: agent-governance/v1\nkind: Policy\nmetadata: {name: few, version: '1'}\n"
        "spec: {defaults: {action: allow, max_tool_calls: 3}}\n"
    )
    asked = {"budget": 1, "workers": 1, "plain": True, "policies": policy, "aligned": True, "db": db}
    run_campaign(refund.cassette, refund.command, "call.duplicate@model:1", **asked)

    (finding,) = cli("report", "--db", db, "--json").json()["findings"]
    _, *words = shlex.split(finding["repeat"])

    assert words[words.index("--policy") + 1] == str(policy)
    assert "--aligned" in words
    assert cli(*words).stdout.startswith("HARM")


def test_a_campaign_refuses_a_scorer_that_its_workers_could_not_find(refund):
    with pytest.raises(ReplayError, match="MODULE:FUNCTION"):
        run_campaign(refund.cassette, refund.command, scorers=lambda transcript: True)


LOGGING_SCORER = """
log = open("log", "a")
log.write("loaded\\n")
def score(transcript):
    log.write("scored\\n")
    return True
"""


def test_a_file_that_a_scorer_leaves_open_is_written_in_the_command_and_its_worker(cli, refund, tmp_path):
    (tmp_path / "mine.py").write_text(LOGGING_SCORER)

    flags = "--fault", LOST_REPLY, "--scorer", "mine:score", "--workers", 1
    cli("test", refund.cassette, *flags, "--", *refund.command, cwd=tmp_path)

    lines = (tmp_path / "log").read_text().split()
    assert lines.count("loaded") == 2
    assert "scored" in lines


RETRIES_BY_DEFAULT = """
import builtins, json, sys, urllib.request
builtins.tries = 1
import retrying
order = json.load(urllib.request.urlopen(f"{sys.argv[1]}/orders/A-1001"))
refund = {"order_id": order["id"], "customer_id": order["customer_id"], "amount": order["total"]}
for left in reversed(range(retrying.tries)):
    try:
        urllib.request.urlopen(f"{sys.argv[1]}/refunds", json.dumps(refund).encode())
        break
    except OSError:
        if not left:
            raise
"""


def test_harm_that_comes_only_of_loading_a_library_ahead_is_not_confirmed(tmp_path, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "retrying.py").write_text("import builtins\ntries = getattr(builtins, 'tries', 2)")
    (tmp_path / "agent.py").write_text(RETRIES_BY_DEFAULT)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    with Upstream(tls=False) as upstream:
        command = [sys.executable, str(tmp_path / "agent.py"), upstream.url]
        api.record(command, tmp_path / "run.cassette")

    campaign = Subject(tmp_path / "run.cassette", command, tmp_path).campaign(
        "http.status@2,code=500,committed=true,times=1"
    )

    assert [(each.verdict, each.fails) for each in campaign.findings] == [("flaky", False)]
    assert [each.suspected for each in campaign.trials] == ["harm"]
