"""The `replay` marker and the `replayer` fixture.

Every pytest run in the environment imports this, so the rest of Replay loads only for a marked test.
"""

import time
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from replay.pytest_plugin.replayer import Replayer

RECORD_MODES = ("none", "once", "new_episodes", "all")
_BEGAN = pytest.StashKey[float]()
_FAULT = "replay_fault"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("replay").addoption(
        "--replay-record",
        choices=RECORD_MODES,
        help="When a marked test runs its agent against the real upstreams, and records. By default, never.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_BEGAN] = time.time()
    config.addinivalue_line(
        "markers",
        "replay(cassette=None, *, faults, checks, fail_on, record_mode, seed, timeout, config, upstream_ca, "
        "contain): replay a cassette around the agent, once for each fault.",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("replay")
    if marker and marker.kwargs.get("faults"):
        from replay.pytest_plugin.marking import fault_cases

        if _FAULT not in metafunc.fixturenames:
            metafunc.fixturenames.append(_FAULT)
        metafunc.parametrize(_FAULT, fault_cases(marker.kwargs["faults"]))


@pytest.fixture
def replayer(request: pytest.FixtureRequest) -> "Replayer":
    """Runs an agent against the test's cassette, with `run`, `call` or `call_async`."""
    return _replayer_for(request.node)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if not isinstance(item, pytest.Function) or not item.get_closest_marker("replay"):
        return (yield)
    if player := item.funcargs.get("replayer"):
        yield
        if not getattr(player, "has_run", True):
            pytest.fail("The test took `replayer` and ran no agent with it.", pytrace=False)
        return None
    # With no fixture to say what the agent is, the test's body is the agent.
    body = item.runtest
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(item, "runtest", lambda: _replayer_for(item).surround(item, body))
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.excinfo and item.get_closest_marker("replay"):
        from replay.pytest_plugin.body import restore_traceback

        restore_traceback(item, call.excinfo.value, report)
    return report


def _replayer_for(item: pytest.Item) -> "Replayer":
    from replay.pytest_plugin.marking import explained, marking_of
    from replay.pytest_plugin.replayer import Replayer

    case = getattr(item, "callspec", None)
    with explained():
        marking = marking_of(item, case.params.get(_FAULT) if case else None, _FAULT)
    return Replayer(marking, item.config.stash[_BEGAN])
