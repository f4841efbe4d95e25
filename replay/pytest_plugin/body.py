"""A test's body as the agent, in a fork, from which only an exception comes back."""

from collections.abc import Callable

import pytest

_REPORT = "replay_report"


class _Subtests:
    def __init__(self) -> None:
        self.failed: list[pytest.TestReport] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.failed += [report] * report.failed


def run_in_fork(item: pytest.Item, body: Callable[[], object]) -> None:
    """Raises also for a failure that is only noted, as by unittest, subtests and soft assertions."""
    subtests = _Subtests()
    item.config.pluginmanager.register(subtests)
    item.config.option.runxfail = True  # The real process sees to that mark.
    call = pytest.CallInfo.from_call(body, "call", reraise=(SystemExit, KeyboardInterrupt))
    report = item.ihook.pytest_runtest_makereport(item=item, call=call)
    if not call.excinfo:
        report = next(iter(subtests.failed), report)
        if not report.failed:
            return
    error = call.excinfo.value if call.excinfo else AssertionError(report.longreprtext)
    vars(error)[_REPORT] = item.config.hook.pytest_report_to_serializable(config=item.config, report=report)
    raise error


def raise_outcome(error: BaseException | None) -> None:
    """If a fork called `pytest.skip`, `fail`, `xfail` or `exit`, so does the test."""
    __tracebackhide__ = True
    if isinstance(error, pytest.skip.Exception):
        pytest.skip(error.msg or "")
    if isinstance(error, (pytest.fail.Exception, pytest.exit.Exception)):
        raise error


def restore_traceback(item: pytest.Item, error: BaseException, report: pytest.TestReport) -> None:
    """If the error came from a fork, shows it as pytest did there."""
    if report.failed and (data := vars(error).get(_REPORT)):
        in_fork = item.config.hook.pytest_report_from_serializable(config=item.config, data=data)
        report.longrepr = in_fork.longrepr
        report.sections += [("Replay", "\n".join(notes))] if (notes := vars(error).get("__notes__")) else []
