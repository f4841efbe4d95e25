"""An agent's output as lines, and what in them is only noise."""

import re

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_LOG_LINE = re.compile(
    r"\W{0,3}([\d:,.TZ /+-]{8,40}\W{0,4})?(?i:trace|debug|info|notice|warn|warning)\b\s?[]:| -]"
    r"|.{0,80}?\b(DEBUG|INFO|WARN|WARNING|ERROR)\b\s*[]:| -]"
    r'|\{.{0,200}"(level|levelname|severity)": ?"'
    # Replay's own mark in an output that was too long to keep.
    r"|\[\d+ bytes left out\]$"
)
_LOW_LEVEL = re.compile(r"\b(?:(trace|debug|info)|notice|warn|warning|error)\b", re.IGNORECASE)
_NUMBER = r"\d{1,12}(?:[.,]\d{1,20}){0,3}(?:e-\d+)?"
# JSON that is kept in a string, as in a column of a database, has its quotes escaped.
_QUOTE = r"""(?:\\{0,7}["'])?"""
_SPENT = "elapsed|latency|took|tokens?"
_COUNTED = "requests|retries|attempts?|steps|turns|chunks|events|calls"
_MEASUREMENTS, _SPENDING = (
    re.compile(
        rf"(?<![\w.])(?:\d{{1,9}}\.\d{{1,20}} ?(?:s|secs?|seconds)|{_NUMBER} ?ms)\b"
        rf"|(?<![\w.]){_NUMBER}(?= (?:\w{{1,20}} )?(?:{names})\b)"
        rf"|(?P<label>(?:(?:{names})(?:[ _]\w{{1,12}})?|_ms){_QUOTE}[:= ] ?){_NUMBER}(?![\d:/-])"
        # These also name data, but a price is in whole cents and a meeting's length in whole minutes.
        rf"|(?P<fine>cost\w{{0,8}}{_QUOTE}[:= ] ?\$?)\d+(?:[\d.]*e-\d+|\.\d{{3,}})"
        rf"|(?P<span>(?:duration|time|seconds)\w{{0,8}}{_QUOTE}[:= ] ?)\d+(?:\.\d+(?:e-\d+)?|e-\d+)",
        re.IGNORECASE,
    )
    for names in (f"{_SPENT}|{_COUNTED}", _SPENT)
)


def output_lines(data: bytes) -> list[str]:
    text = _ESCAPES.sub("", data.decode("utf-8", "replace"))
    # A spinner or a progress bar overwrites its line, and only the last state stays to be read.
    shown = "\n".join(line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    return [line for line in map(str.strip, shown.splitlines()) if line]


def steady_output(data: bytes) -> str:
    return "\n".join(map(without_measurements, output_lines(data)))


def wording(line: str) -> str:
    """Without figures and signs."""
    return " ".join(re.findall(r"\b[^\W\d]+\b", line))


def is_log_line(line: str) -> bool:
    return bool(_LOG_LINE.match(line))


def is_chatter(line: str) -> bool:
    """A log line of a level that is not meant for anybody's attention."""
    level = _LOW_LEVEL.search(line)
    return bool(level and level[1]) and is_log_line(line)


def without_measurements(text: str, *, keeps_counts: bool = False) -> str:
    """The run's own figures (time, tokens, attempts) differ even when the agent recovers."""
    pattern = _SPENDING if keeps_counts else _MEASUREMENTS
    return pattern.sub(lambda found: f"{found['label'] or found['fine'] or found['span'] or ''}*", text)
