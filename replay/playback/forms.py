"""The forms in which programs print what differs from run to run."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from replay.traffic.noise import Kind


class Form(NamedTuple):
    pattern: re.Pattern[str]
    """Each group is a value. It never looks past its line, since output is compared line by line."""
    needs: re.Pattern[str] | None = None
    """If data can have this form too: what must stand in the text, or in the model's turn before it."""


def _form(pattern: str, needs: str = "") -> Form:
    return Form(re.compile(pattern, re.MULTILINE), re.compile(needs) if needs else None)


_FIGURE = r"\d{1,20}(?:\.\d{1,20})?(?:e-\d{1,3})?"
_SECONDS = r" ?(?:s|secs?|seconds)\b"
# Whole seconds are more often a setting than a measurement.
_SPAN = rf"(?:\d{{1,4}}m ?)?\d{{1,9}}\.\d{{1,20}}{_SECONDS}|{_FIGURE} ?(?:ms|µs|milliseconds)\b"
_MODE = r"[-r][-w][-xsS][-r][-w][-xsS][-r][-w][-xtT][.+@]? "
_HASH = r"[0-9a-f]{7,40}\b(?!-)"
_START = r"^(?:\w{1,12}: )? {0,8}"
_IS = r"[\"']?[ :=#]{1,4}[\"']?"

FORMS = {
    Kind.DURATION: (
        _form(rf"\b(?i:in|took|elapsed|duration|time|latency|real|user|sys)[^\w\n]{{1,8}}({_SPAN})"),
        _form(rf"\(({_SPAN})\)"),
        _form(rf"(?<![\w.])(\d{{1,9}}\.\d{{3,20}}{_SECONDS})"),
        _form(
            rf"(?i:(?:duration|time|took|latency|elapsed)_?(?:ms|s|secs?|seconds)|elapsed){_IS}({_FIGURE})"
        ),
    ),
    Kind.FILE_TIME: (
        _form(rf"{_MODE}.{{1,120}}? ([A-Z][a-z]{{2}} [ \d]?\d {{1,2}}(?:\d\d:\d\d(?::\d\d)?|\d{{4}}))\b"),
    ),
    # These tell of the file system, and a run's is not the recording's.
    Kind.DISK_FIGURE: (
        _form(rf"d{_MODE} {{0,8}}(\d+) \S{{1,40}} {{1,40}}\S{{1,40}} {{1,40}}([\d.]{{1,20}}[KMG]?) "),
        # A cassette in the agent's folder grew while it was recorded.
        _form(rf"{_MODE}.{{1,100}}? ([\d.]{{1,20}}[KMG]?) [A-Z][a-z]{{2}} .{{1,200}}\.(?:cassette|start)$"),
        _form(r"\btotal ([\d.]{1,20}[KMG]?)$", rf"total \S+\n.{_MODE}"),
        _form(r"Device: (\S{1,20})\s{1,20}Inode: (\d+)"),
    ),
    Kind.PROCESS_ID: (
        _form(rf"\b(?i:p?pid|pgid|process[ _]id|running with session id){_IS}(\d{{1,7}})\b(?![.-]\w)"),
        _form(rf"{_START}(\d{{1,7}})$", r"echo \"?\$[$!]|getpid\(|\bpgrep |\bpidof "),
    ),
    Kind.GIT_HASH: (
        _form(rf"\[[\w./ -]{{1,100}}(?: \(root-commit\))? ({_HASH})\] "),
        _form(rf"\b(?i:commit|git hash|HEAD is now at){_IS}({_HASH})"),
        _form(rf"(?<!index )\b({_HASH})\.\.\.?({_HASH})"),
        _form(rf"{_START}({_HASH})(?= |$)", r"\bgit\b.{0,80}\b(?:log|reflog|rev-parse|rev-list|blame)\b"),
    ),
    Kind.TEMPORARY_NAME: (
        _form(r"/(tmp[a-z0-9_]{8})\b"),
        _form(r"/tmp\.([A-Za-z0-9]{10})\b"),
        _form(r"/pytest-of-[^/\n]{1,40}/(pytest-\d+)"),
    ),
    Kind.CHUNK_ID: (_form(rf"\b(?i:chunk[ _]id){_IS}([0-9a-f]{{6,32}})\b(?!-)"),),
    Kind.TOKEN_COUNT: (_form(rf"(?i:token[ _]count){_IS}(\d+)"),),
    Kind.MEMORY_ADDRESS: (_form(r" at (0x[0-9a-fA-F]{6,16})>"),),
}
_BODIES = {Kind.NUMBER: rf"-?{_FIGURE}", Kind.NAME: r"[\w-]{1,200}"}


@lru_cache(maxsize=4096)
def forms_of(kind: Kind, before: str = "", after: str = "") -> tuple[Form, ...]:
    if kind in FORMS:
        return FORMS[kind]
    left = _literal(before).replace("\\\n", r"^[ \t]{0,200}")
    right = _literal(after).replace("\\\n", r"[ \t\r]{0,200}$")
    return (_form(f"{left}({_BODIES[kind]})(?={right})"),)


def spans(form: Form, text: str) -> Iterator[tuple[int, int]]:
    for found in form.pattern.finditer(text):
        yield from map(found.span, range(1, form.pattern.groups + 1))


def _literal(text: str) -> str:
    """Padding changes with the width of a value."""
    return r"[ \t]{1,200}".join(map(re.escape, re.split(r"[ \t]+", text)))
