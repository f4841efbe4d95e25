"""The catalogue as a whole."""

import runpy
from itertools import islice

import pytest

from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import build_spec, parameters_of
from replay.faults.registry import catalogue
from replay.faults.site import NotApplicable
from replay.settings.schema import Settings
from replay.store.cassettes import load
from replay.trace.build import build_trace
from tests.faults import (
    test_input_faults,
    test_mcp_faults,
    test_model_faults,
    test_tool_faults,
    test_workflow_faults,
)
from tests.faults.examples import BUILT_IN
from tests.service.test_faults import COVERED as INBOUND_FAULTS
from tests.support.agents import ROOT

PRESETS = """model.429 model.503 model.slow model.truncated model.degraded model.invalid_json tool.timeout
tool.auth_expired tool.rate_limited tool.bad_schema tool.empty_result tool.slow tool.flaky"""


@pytest.fixture(scope="module")
def mutator(recorded):
    return Mutator(build_trace(load(recorded().cassette), Settings()))


def test_no_fault_lacks_a_test_of_what_a_client_sees():
    modules = (test_input_faults, test_mcp_faults, test_model_faults, test_tool_faults, test_workflow_faults)
    assert INBOUND_FAULTS.union(*(module.COVERED for module in modules)) == set(BUILT_IN)


def test_the_reference_is_current():
    expected = runpy.run_path(str(ROOT / "scripts/generators/fault_reference.py"))["reference"]()
    page = (ROOT / "docs" / "faults.md").read_text(encoding="utf-8")
    assert page == expected, "run scripts/generators/fault_reference.py"


def test_every_parameter_is_described():
    assert all(field.description for name in BUILT_IN for field in parameters_of(catalogue()[name]).values())


@pytest.mark.parametrize("name", PRESETS.split())
def test_a_preset_needs_nothing_but_its_name(mutator, name):
    edits = mutator.edits([name])
    assert edits
    assert {mutator.trace.step(edit.exchange).name.partition(":")[0] for edit in edits} == {
        name.partition(".")[0]
    }


@pytest.mark.parametrize("spec", ["model.503", "model.503,times=always"])
def test_a_model_preset_hits_every_model_call(mutator, spec):
    assert [edit.exchange for edit in mutator.edits([spec])] == [s.number for s in mutator.trace.model_steps]


def test_the_first_choices_of_the_default_faults_make_hundreds_of_mutants(mutator):
    count = 0
    for name in BUILT_IN:
        for step in () if catalogue()[name].is_preset or catalogue()[name].opt_in else mutator.trace.steps:
            try:
                count += len(list(islice(edits_at(build_spec(name, "", {}), mutator.site(step), 0), 3)))
            except NotApplicable:
                continue
    assert 250 < count < 700


def test_the_command_lists_every_fault_and_describes_one(cli):
    listed = cli("faults", "--json").json()
    described = cli("faults", "json.wrong").stdout

    assert [fault["name"] for fault in listed] == list(catalogue())
    assert all(fault["summary"] and "times" in fault["parameters"] for fault in listed)
    assert "off_by_one" in described and "unnoticeable" in described
