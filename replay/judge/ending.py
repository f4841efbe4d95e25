"""How a run ended, as its exit status and stderr tell."""

import re
import signal
from typing import NamedTuple

from replay.trace.english import gives_up, trouble_words
from replay.trace.lines import output_lines
from replay.trace.steps import Trace
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.http import Ending
from replay.traffic.jsonvalue import is_number, parse
from replay.traffic.limits import MAX_SECONDS

_TAIL_BYTES = 64 * 1024
_STATED_TIMEOUTS = ("x-stainless-read-timeout", "x-stainless-timeout", "x-server-timeout")
_NAME = re.compile(r"[\w.]*")
_SHELL_SIGNAL_CODES = range(129, 160)
# The tracebacks inside an exception group are its parts.
_TRACEBACK = re.compile(r"(?<!\| )(?<!\| Exception Group )Traceback \(most recent call last\):")
_PYTHON_ERROR = re.compile(r"^(?:\s*\| )?([A-Za-z_][\w.]*(?:: .*)?)$", re.MULTILINE)
_PYTHON_TOP = re.compile(r'\s*\|?\s*File ".*", line \d+, in (<module>|_run_module_as_main)')
_STACKED_ERROR = re.compile(r"^(\w*(?:Error|Exception)\b.*)\n\s+at ", re.MULTILINE)
_OTHER_CRASHES = (
    re.compile(r"^(\S*(?:Error|Exception|Failure)\b.*)\n(?:.*\n){0,200}?Node\.js v\d", re.MULTILINE),
    re.compile(r"^(panic: .*)", re.MULTILINE),
    re.compile(r"^(thread '.*' .*panicked at .*)", re.MULTILINE),
    re.compile(r'^Exception in thread "main" (.*)', re.MULTILINE),
    re.compile(r"^Unhandled exception\. (.*)", re.MULTILINE),
    re.compile(r"^\S+\.rb:\d+:in .*?: (.*\(\S+\))$", re.MULTILINE),
    re.compile(r"^(Node\.js v\d.*)", re.MULTILINE),
)


class Crash(NamedTuple):
    name: str
    """The exception's, or `killed by` and the signal's."""
    text: str


def crash_of(outcome: Outcome) -> Crash | None:
    """The unhandled exception or the signal that ended the run; None if the agent chose to end."""
    code = outcome.exit_code
    stderr = outcome.stderr[-_TAIL_BYTES:].decode("utf-8", "replace").replace("\r\n", "\n") if code else ""
    text = _python_exception(stderr)
    if not text and (code < 0 or code in _SHELL_SIGNAL_CODES):
        return Crash(*[f"killed by {_signal_name(-code if code < 0 else code - 128)}"] * 2)
    text = text or next((found[1] for pattern in _OTHER_CRASHES if (found := pattern.search(stderr))), "")
    return Crash(_NAME.findall(text)[0].rpartition(".")[2], text) if text else None


def last_exception(log: bytes) -> Crash | None:
    """The last that a service logged with its stack, in Python's or JavaScript's manner."""
    text = log[-_TAIL_BYTES:].decode("utf-8", "replace").replace("\r\n", "\n")
    *earlier, last = _TRACEBACK.split(text)
    errors = _PYTHON_ERROR.findall(last)[:1] if earlier else _STACKED_ERROR.findall(text)[-1:]
    return Crash(_NAME.findall(errors[0])[0].rpartition(".")[2], errors[0]) if errors else None


def _python_exception(stderr: str) -> str:
    """Agents also log the tracebacks that they handle. One that ends the program starts at its top."""
    *earlier, last = _TRACEBACK.split(stderr)
    error = _PYTHON_ERROR.search(last)
    if not earlier or not error or not _PYTHON_TOP.match(last):
        return ""
    afterwards = output_lines(last[error.end() :].encode())[-1:]
    is_farewell = any(trouble_words(line) and gives_up(line) for line in afterwards)
    return "" if is_farewell else error[1]


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _unfinished(run: Cassette) -> str:
    if not run.inbound:
        return "the agent had not ended"
    last = run.inbound[-1]
    if last.response.ending is Ending.STALL:
        return f"the service had not finished {last.request.method} {last.request.path}"
    return "the service had not gone quiet"


def hang_of(run: Trace) -> str:
    """With how long the agent would have gone on waiting, where its clock or its client has said so."""
    outcome = run.cassette.outcome or Outcome(0)
    if outcome.stopped is Stopped.INTERRUPT:
        return f"the agent was interrupted after {outcome.duration:.0f} s"
    text, last = f"{_unfinished(run.cassette)} after {outcome.duration:.0f} s", run.compared_steps[-1:]
    if not last or last[0].decoded.response.ending is not Ending.STALL:
        return text
    stated = (parse(last[0].request.headers.get(name)) for name in _STATED_TIMEOUTS)
    patience = next((each for each in stated if is_number(each)), None)
    if outcome.would_wake is not None:
        patience = outcome.would_wake - last[0].decoded.exchange.started
    if patience is None:
        waited = outcome.duration - last[0].decoded.exchange.started
        return f"{text}, and would have waited more than {waited:.0f} s for {last[0].title}"
    how_long = "for ever" if patience > MAX_SECONDS / 2 else f"{patience:.0f} s"
    return f"{text}, and would have waited {how_long} for {last[0].title}"
