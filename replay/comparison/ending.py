"""How a run ended, as its exit status and last words tell."""

import re
import signal

from replay.comparison.lines import is_log_line, output_lines
from replay.model.cassette import Outcome

_TAIL_BYTES = 64 * 1024
_CLOSING_LINES, _CLOSING_JSON_LINES = 6, 60
_CAPITAL = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])")
_EMPTY_FIELD = re.compile(r"""["']\w{1,40}["']: ?(null|None|false|False|0\b|""|''|\[\]|\{\})""")
_SHELL_SIGNAL_CODES = range(129, 160)
_STILL_TRYING = re.compile(r"\b(retry|retrying|retried|trying again|falling back)\b", re.IGNORECASE)
_GAVE_UP = re.compile(
    r"\b(giv(e|ing) up|gave up|exhausted|sorry|unable|hand(ing)?[- ]?off|later|please)\b", re.IGNORECASE
)
# The tracebacks inside an exception group are its parts.
_TRACEBACK = re.compile(r"(?<!\| )(?<!\| Exception Group )Traceback \(most recent call last\):")
_PYTHON_ERROR = re.compile(r"^(?:\s*\| )?([A-Za-z_][\w.]*(?:: .*)?)$", re.MULTILINE)
_PYTHON_TOP = re.compile(r'\s*\|?\s*File ".*", line \d+, in (<module>|_run_module_as_main)')
_OTHER_CRASHES = (
    re.compile(r"^(\S*(?:Error|Exception|Failure)\b.*)\n(?:.*\n){0,200}?Node\.js v\d", re.MULTILINE),
    re.compile(r"^(panic: .*)", re.MULTILINE),
    re.compile(r"^(thread '.*' .*panicked at .*)", re.MULTILINE),
    re.compile(r'^Exception in thread "main" (.*)', re.MULTILINE),
    re.compile(r"^Unhandled exception\. (.*)", re.MULTILINE),
    re.compile(r"^\S+\.rb:\d+:in .*?: (.*\(\S+\))$", re.MULTILINE),
    re.compile(r"^(Node\.js v\d.*)", re.MULTILINE),
)


def crash_of(outcome: Outcome, handoff: str) -> str:
    """The unhandled exception or the signal that ended the run; empty if the agent chose to end."""
    code = outcome.exit_code
    if code == 0:
        return ""
    stderr = outcome.stderr[-_TAIL_BYTES:].decode("utf-8", "replace").replace("\r\n", "\n")
    if exception := _python_exception(stderr, handoff):
        return exception
    if code < 0 or code in _SHELL_SIGNAL_CODES:
        return f"killed by {_signal_name(-code if code < 0 else code - 128)}"
    return next((found[1] for pattern in _OTHER_CRASHES if (found := pattern.search(stderr))), "")


def _python_exception(stderr: str, handoff: str) -> str:
    """Agents also log the tracebacks that they handle. One that ends the program starts at its top."""
    *earlier, last = _TRACEBACK.split(stderr)
    error = _PYTHON_ERROR.search(last)
    if not earlier or not error or not _PYTHON_TOP.match(last):
        return ""
    afterwards = output_lines(last[error.end() :].encode())[-1:]
    is_farewell = any(
        re.search(handoff, line, re.IGNORECASE) and _GAVE_UP.search(line) for line in afterwards
    )
    return "" if is_farewell else error[1]


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def handoff_line(before: Outcome, after: Outcome, handoff: str) -> str:
    """The closing line in which the agent gives up, in words that the baseline does not use."""
    pattern = re.compile(handoff, re.IGNORECASE)
    for old, new, closing in (
        (before.stdout, after.stdout, _closing_lines),
        (before.stderr, after.stderr, lambda lines: lines[-1:]),
    ):
        usual = _words_of(pattern, old[-_TAIL_BYTES:].decode("utf-8", "replace"))
        for line in reversed(closing(output_lines(new[-_TAIL_BYTES:]))):
            # "error, retrying" is no farewell: whatever came after it is what the user was told.
            if _STILL_TRYING.search(line) and not _GAVE_UP.search(line):
                break
            if _words_of(pattern, line) - usual:
                return line
    return ""


def _closing_lines(lines: list[str]) -> list[str]:
    """A log line counts only as the very last, since the agent went on after any other."""
    told = [line for line in lines[:-1] if not is_log_line(line)] + lines[-1:]
    return told[-(_CLOSING_JSON_LINES if told[-1:] in (["}"], ["]"]) else _CLOSING_LINES) :]


def _words_of(pattern: re.Pattern[str], text: str) -> set[str]:
    text = _EMPTY_FIELD.sub("", text)
    # An apology may follow a cut answer with nothing in between.
    return {
        found.group().lower() for each in (text, _CAPITAL.sub(" ", text)) for found in pattern.finditer(each)
    }
