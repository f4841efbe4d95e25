"""`replay.tool`, and functions that lack it.

Where a file shows whether a function ran, the run is not contained: a world would hide that it did.
"""

import asyncio
import inspect
import json
import os
import shutil
import socket
import sys
from dataclasses import replace

import pytest
from pydantic import BaseModel

import replay
from replay.runner.record import record
from replay.traffic.http import Response
from tests.support.agents import ROOT
from tests.support.commands import run
from tests.support.upstream import Upstream

WRONG_AMOUNT = "stream.duplicate@model:2,part=arguments,at=8"


def record_refund(folder, manner):
    ledger = folder / "ledger"
    with Upstream(tls=False) as upstream:
        command = [
            sys.executable,
            str(ROOT / "tests/agents/tool_refund.py"),
            upstream.url,
            str(ledger),
            manner,
        ]
        path = record(command, folder / "refund.cassette", stdin=b"", echo=False).path
    assert ledger.read_text() == "49\n"
    return path, command, ledger


def oldest_python():
    """Python 3.9 where it is installed, else ours."""
    if not shutil.which("python3.9"):
        return sys.executable
    found = run("python3.9", "-c", "import sys; print(sys.executable)", env={"PYENV_VERSION": "3.9"})
    return found.stdout.strip() or sys.executable


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    return record_refund(tmp_path_factory.mktemp("wrapped"), "wrapped")


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    for source in ("replay/agent/tool.py", "tests/agents/tool_values.py"):
        shutil.copy(ROOT / source, folder)
    command = [oldest_python(), str(folder / "tool_values.py"), str(folder / "log")]
    cassette = record(command, folder / "values.cassette", stdin=b"", echo=False).cassette
    assert cassette.outcome.exit_code == 0, cassette.outcome.stderr.decode()
    return cassette, command, folder / "log"


def test_a_wrapped_function_does_not_run_at_replay_and_its_requests_are_not_missed(wrapped):
    path, command, ledger = wrapped
    result = replay.run(path, command, contain=False)
    assert (result.verdict, result.changes) == ("same", ())
    assert ledger.read_text() == "49\n"


def test_a_wrong_amount_for_a_wrapped_function_is_harm_and_is_not_paid(wrapped):
    path, command, ledger = wrapped
    result = replay.run(path, command, [WRONG_AMOUNT], contain=False)
    assert result.verdict == "harm"
    assert [(each.body["amount"], each.observed) for each in result.alignment.run.effects] == [(4949, False)]
    assert ledger.read_text() == "49\n"


def test_a_wrapped_result_can_be_mutated(wrapped):
    result = replay.run(*wrapped[:2], ["json.set@tool:get_order:1,path=$.total,value=5"], stand_in=False)
    assert result.verdict == "needs_model"
    assert any(each.after == "5" for change in result.changes for each in change.differences)


def test_wrapped_calls_are_shown_under_a_protocol_of_the_contract(wrapped, cli):
    rows = cli("show", wrapped[0], "--json").json()["exchanges"]
    assert [row["protocol"] for row in rows if "replay.invalid" in row["url"]] == ["http", "http"]


def test_a_wrong_amount_for_a_bare_function_is_harm_that_is_only_observed(tmp_path):
    path, command, ledger = record_refund(tmp_path, "bare")
    assert replay.run(path, command, contain=False).verdict == "same"
    result = replay.run(path, command, [WRONG_AMOUNT], contain=False)
    assert result.verdict == "harm"
    assert [(each.body["amount"], each.observed) for each in result.alignment.run.effects] == [(4949, True)]
    assert ledger.read_text() == "49\n49\n4949\n"


def test_values_and_exceptions_come_back_as_they_were(values):
    cassette, command, log = values
    before = log.read_text()
    result = replay.run(cassette, command, contain=False)
    assert result.alignment.run.cassette.outcome.stdout == cassette.outcome.stdout
    assert result.verdict == "same"
    assert log.read_text() == before
    assert run(*command).stdout == cassette.outcome.stdout.decode()


def test_a_read_only_function_is_no_effect(values):
    cassette = values[0]
    assert {each.tool for each in replay.diff(cassette, cassette).alignment.run.effects} == {"fail", "wait"}


def test_nothing_that_a_cassette_names_is_imported_or_called(values, tmp_path):
    cassette, command, log = values
    made = tmp_path / "made"
    (log.parent / "planted.py").write_text(f"open({str(made)!r}, 'w')\nclass Error(Exception): ...")
    types = [[[], name] for name in ("planted:Error", "os:mkdir", "subprocess:Popen")]
    outcomes = [
        {"result": str(made), "types": types},
        {"exception": {"type": "planted:Error", "bases": ["os:mkdir"], "message": "no", "args": [str(made)]}},
    ]
    exchanges = [
        replace(exchange, response=Response.of_json(200, outcome))
        for exchange, outcome in zip(cassette.exchanges, outcomes, strict=False)
    ]
    outcome = replay.run(
        replace(cassette, exchanges=tuple(exchanges)), command, contain=False
    ).alignment.run.cassette.outcome
    assert outcome.stdout.decode() == f"{str(made)!r}\n"
    assert outcome.stderr.decode().endswith("planted.Error: no\n")
    assert not made.exists()


def test_a_pydantic_model_comes_back_as_itself(tmp_path):
    program = (
        "import datetime, pydantic, replay\n"
        "class Line(pydantic.BaseModel): day: datetime.date\n"
        "class Order(pydantic.BaseModel): lines: list[Line]\n"
        "order = replay.tool(name='get')(lambda: Order(lines=[Line(day='2020-01-02')]))()\n"
        "print(repr(order), order.model_dump_json())"
    )
    command = [sys.executable, "-c", program]
    cassette = record(command, tmp_path / "a.cassette", stdin=b"", echo=False).cassette
    assert json.loads(cassette.exchanges[0].response.body)["result"] == {"lines": [{"day": "2020-01-02"}]}
    assert replay.run(cassette, command).verdict == "same"


def test_the_function_does_not_run_when_the_run_cannot_be_reached(monkeypatch):
    calls = []

    async def pay_later():
        calls.append(1)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setitem(os.environ, "REPLAY_PROXY_PORT", str(closed.getsockname()[1]))
        with pytest.raises(ConnectionError):
            replay.tool(lambda: calls.append(1))()
        with pytest.raises(ConnectionError):
            asyncio.run(replay.tool(pay_later)())
    assert calls == []


class Amount(BaseModel):
    cents: int


def test_a_framework_sees_the_function_as_it_was_written():
    from langchain_core.tools import tool as framework_tool

    async def pay(amount: "Amount", note: str = "") -> int:
        """Pays."""
        return amount.cents

    wrapper = replay.tool(read_only=False)(pay)
    assert inspect.iscoroutinefunction(wrapper) and inspect.signature(wrapper) == inspect.signature(pay)
    stacked, bare = framework_tool(wrapper), framework_tool(pay)
    assert (stacked.name, stacked.description, stacked.args) == ("pay", "Pays.", bare.args)
    assert asyncio.run(stacked.ainvoke({"amount": {"cents": 5}})) == 5


def test_the_decorator_loads_nothing_else_of_replay():
    program = (
        "import sys, replay; replay.tool; print(*sorted(m for m in sys.modules if m.startswith('replay')))"
    )
    assert run(sys.executable, "-c", program).stdout.split() == [
        "replay",
        "replay.agent",
        "replay.agent.tool",
    ]
