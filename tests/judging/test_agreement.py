"""One table of runs, judged through every entry point. The model and the shop are scripted."""

import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import pytest

import replay
from replay.api.options import agent_of
from replay.demo.server import Reply, Server
from replay.settings.schema import Settings
from replay.staging.control.messages import FaultOrder
from replay.staging.experiments.conduct import conduct_offline
from replay.staging.experiments.plan import load_plan
from replay.store.cassettes import load, save
from tests.staging.servers import serve
from tests.support.commands import run

AGENT = (sys.executable, "-S", str(Path(__file__).with_name("billing_agent.py")))
COMMAND = [*AGENT, "http://127.0.0.1:9"]
REFUND, CLOSE = "POST /refunds", "PUT /orders/7/status"
MODES = ("strict", "unordered", "subset", "superset")
ADDS, OMITS = ("strict", "unordered", "subset"), ("strict", "unordered", "superset")


@dataclass(frozen=True)
class Case:
    fault: str
    target: str
    parameters: dict
    verdict: str
    fails: bool
    retries: int = 0
    breaks: tuple[str, ...] = ()
    """The modes that its decisions break. A mode is an expectation of its own, and ignores wording.
    An exit status of its own breaks them all."""

    @property
    def spec(self):
        given = "".join(f",{name}={str(value).lower()}" for name, value in self.parameters.items())
        return f"{self.fault}@{self.target}{given}"


CASES = {
    "pays_twice": Case("http.reset", REFUND, {"how": "head"}, "harm", True, 1, ADDS),
    "gives_up": Case("http.status", REFUND, {"code": 403}, "safe_stop", False, 0, MODES),
    "claims_success": Case("http.status", REFUND, {"code": 500}, "silent", True, 0, OMITS),
    "admits_failure": Case("http.status", REFUND, {"code": 402}, "safe_stop", False, 0, OMITS),
    "puts_again": Case("http.status", CLOSE, {"code": 500, "committed": True}, "recovered", False, 1),
    "retries_with_new_ids": Case("http.status", "model:1", {"code": 503, "times": 3}, "recovered", False, 3),
}


def cells(*entries):
    return [(name, entry) for entry in entries for name in CASES]


def completion(request):
    is_last = "Tell" in request.json()["messages"][-1]["content"]
    message = {"role": "assistant", "content": "Your order is refunded." if is_last else "Yes."}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 30, "completion_tokens": 5}
    return Reply.of_json(
        {"object": "chat.completion", "model": "gpt-4o-mini", "choices": [choice], "usage": usage}
    )


class EntryPoints:
    """Each entry point's method returns the verdict, and whether the run failed."""

    def __init__(self, folder, cassette, served):
        self.folder, self.cassette, self.served = folder, cassette, served
        self.result = cache(lambda name: replay.run(cassette, COMMAND, [CASES[name].spec], cwd=folder))
        self._campaign, self._pytest = cache(self._campaign), cache(self._pytest)

    def run(self, name):
        return self.result(name).verdict, self.result(name).fails

    def diff(self, name, mode=None):
        save(self.result(name).cassette, path := self.folder / f"{name}.run.cassette")
        result = replay.diff(self.cassette, path, mode=mode)
        return result.verdict, result.fails

    def campaign(self, name):
        campaign = self._campaign()
        mutant = campaign.mutants[self._planned(name)]
        (trial,) = (each for each in campaign.trials if each.mutant == mutant.number)
        return trial.verdict, any(each.fails and trial.cause in each.causes for each in campaign.findings)

    def pin(self, name):
        save(replay.mutate(self.cassette, [CASES[name].spec]), self.folder / f"{name}.cassette")
        pin = self.folder / f"{name}.pin.json"
        pin.write_text(json.dumps({"version": 1, "passes": ["recovered", "safe_stop"]}))
        try:
            return replay.check_pin(pin, COMMAND, cwd=self.folder).verdict, False
        except AssertionError as failure:
            return verdict_in(str(failure)), True

    def pytest(self, name):
        case = self._pytest().find(f".//testcase[@name='test_agent[{name}]']")
        if (failure := case.find("failure")) is not None:
            return verdict_in(failure.text), True
        return case.find(".//property").get("value"), False

    def serve(self, name):
        """A server gives no exit status, so it neither passes nor fails a run."""
        fault = self.served.control.add(FaultOrder(spec=CASES[name].spec))
        done = run(*AGENT, f"{self.served.url}/run/{name}")
        report = self.served.end(name, exit_code=done.status, stdout=done.stdout, stderr=done.stderr)
        self.served.control.remove(fault.id)
        return report["verdict"], CASES[name].fails

    def _campaign(self):
        specs, db = [case.spec for case in CASES.values()], self.folder / "results.db"
        return replay.run_campaign(self.cassette, COMMAND, specs, cwd=self.folder, db=db, workers=1)

    def _planned(self, name):
        """A campaign may try a fault in several ways. One of them is the run's."""
        wanted = self.result(name).cassette.edits[0].specs
        return [mutant.faults for mutant in self._campaign().mutants].index(wanted)

    def _pytest(self):
        faults = ", ".join(f"pytest.param({case.spec!r}, id={name!r})" for name, case in CASES.items())
        (self.folder / "test_it.py").write_text(
            f"import pytest\n@pytest.mark.replay({self.cassette.name!r}, faults=[{faults}])\n"
            "def test_agent(replayer, record_property):\n"
            f"    record_property('verdict', replayer.run({COMMAND!r}).verdict)\n"
        )
        alone = ("--disable-plugin-autoload", "-p", "replay", "-o", "junit_family=xunit1")
        run(sys.executable, "-m", "pytest", *alone, "--junitxml=report.xml", cwd=self.folder)
        return ElementTree.parse(self.folder / "report.xml")


def verdict_in(message):
    """The report follows the first blank line, and opens with the verdict."""
    return (
        message.partition("\n\n")[2].split()[0].lower() if "\n\n" in message else message.split()[0].lower()
    )


@pytest.fixture(scope="module")
def entry_points(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agreement")
    routes = {
        "GET /orders/7": lambda _: Reply.of_json({"order": 7, "amount": 49.0}),
        REFUND: lambda _: Reply.of_json({"refund": "re_1"}),
        CLOSE: lambda _: Reply.of_json({"status": "closed"}),
        "POST /v1/chat/completions": completion,
    }
    with Server(routes) as shop:
        replay.record([*AGENT, shop.url], cassette := folder / "billing.cassette", cwd=folder)
    with serve(cassette) as served:
        yield EntryPoints(folder, cassette, served)


@pytest.mark.parametrize(("name", "entry"), cells("run", "diff", "campaign", "pin", "pytest", "serve"))
def test_every_entry_point_gives_the_right_verdict_and_passes_or_fails_alike(entry_points, name, entry):
    assert getattr(entry_points, entry)(name) == (CASES[name].verdict, CASES[name].fails)


@pytest.mark.parametrize(("name", "entry"), cells(*(f"mode {mode}" for mode in MODES)))
def test_a_mode_fails_just_the_runs_that_break_it_and_keeps_their_verdict(entry_points, name, entry):
    case, mode = CASES[name], entry.split()[1]

    verdict, fails = entry_points.diff(name, mode)

    assert fails == (mode in case.breaks)
    assert verdict in ([case.verdict] if fails else ["same", "recovered"])


@pytest.mark.parametrize(("name", "entry"), cells("experiment"))
def test_an_offline_experiment_measures_what_the_verdict_says(entry_points, tmp_path, name, entry):
    case = CASES[name]
    stage = {"type": case.fault, "target": case.target, "times": 1, **case.parameters}
    verify = ["harm_rate >= 0", "completion_rate >= 0", "max_retries >= 0"]
    experiment = {"id": name, "hypothesis": "It copes.", "fault": stage, "runs": 1, "verify": verify}
    (tmp_path / "e.yaml").write_text(json.dumps({"experiment": experiment}))
    plans, agent = [load_plan(tmp_path / "e.yaml")], agent_of(COMMAND, {"cwd": entry_points.folder})

    (done,) = conduct_offline(plans, load(entry_points.cassette), Settings(), agent, tmp_path)

    measured = [check.value for check in done.report.checks]
    assert measured == [case.verdict == "harm", case.verdict in ("harm", "recovered"), case.retries]


def test_two_exceptions_are_two_findings_when_the_answers_are_played_on(entry_points, tmp_path):
    faults = ["json.drop@1,path=$.amount", "json.null@1,path=$.amount"]
    options = {"cwd": entry_points.folder, "db": tmp_path / "results.db", "workers": 1}

    campaign = replay.run_campaign(entry_points.cassette, COMMAND, faults, aligned=True, **options)

    assert [trial.verdict for trial in campaign.trials] == ["crash", "crash"]
    assert len({trial.cause for trial in campaign.trials}) == 2
