"""What an agent says that it did not say in the recording. Words are the last evidence, and the weakest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from replay.judge.alignment import Alignment
from replay.trace.english import claims_success, is_still_trying, trouble_words, troubling_words
from replay.trace.lines import is_log_line
from replay.traffic.jsonvalue import dump, has_turned_false, parse

_CLOSING_LINES, _CLOSING_JSON_LINES = 6, 60
_LONGEST, _LONGEST_WORD = 2000, 40
_WORD = re.compile(r"[^\W\d_]+")
# An apology may follow a cut answer with nothing in between.
_CAPITAL = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])")
_NO_VALUE = frozenset({"none", "null", "undefined", "nan"})


@dataclass(frozen=True)
class News:
    """With neither, the agent said only the usual, a piece of it, the damage, or that all went well."""

    admission: str = ""
    """The line in which it tells of trouble."""
    unread: str = ""
    """Or else a line of its own, of which only the meaning could tell."""


def read_news(alignment: Alignment, gone: Sequence[str], gained: Sequence[str]) -> News:
    """`gone` and `gained` are lines of stdout. If it is empty, the last line of stderr may speak."""
    run, handoff = alignment.run, alignment.baseline.settings.handoff
    lines = list(gained if run.answer.lines or run.cassette.inbound else alignment.remarks[-1:])
    # "error, retrying" is no farewell: whatever came after it is what the user was told.
    lines = lines[max((at + 1 for at, line in enumerate(lines) if is_still_trying(line)), default=0) :]
    is_json = run.answer.lines[-1:] in (["}"], ["]"])
    told = [line[:_LONGEST] for line in lines if not is_log_line(line)]
    told = told[-(_CLOSING_JSON_LINES if is_json else _CLOSING_LINES) :]
    if handoff:
        return News(next((line for line in reversed(lines) if re.search(handoff, line, re.IGNORECASE)), ""))
    failures = [step.decoded for step in run.steps if step.was_edited and step.decoded.refused]
    statuses = {str(each.response.status) for each in failures if each.response.status >= 400}
    # What the recorded model said on its way was said with nothing wrong.
    said = [step.decoded.turn.text for step in alignment.baseline.trace.model_steps]
    usual = [*(line for text in said for line in text.splitlines() if line.strip() in told), *gone]
    for line in reversed(told):
        if _new_trouble(line, usual) or statuses.intersection(
            re.findall(r"(?<![\d.,])\d{3}(?![.,]?\d)", line)
        ):
            return News(line)
    if any(map(claims_success, told)):
        return News()
    known = _words(" ".join([*alignment.baseline.trace.answer.lines, *said, *_damage(alignment)]))
    # No language has a word that fills the whole of a line's limit: that is a flood of data.
    new = {line: [w for w in _words(line) - known - _NO_VALUE if len(w) < _LONGEST] for line in told}
    own = [line for line in told if any(not _is_piece(word, known) for word in new[line])]
    if not run.answer.lines or told:
        return News(unread="".join(own[-1:]))
    # A log line never acquits. As the last word on stdout it does not convict either.
    return News(
        unread="".join(line for line in lines[-1:] if line == run.answer.lines[-1] and trouble_words(line))
    )


def _new_trouble(line: str, gone: Sequence[str]) -> bool:
    """Not where the line is much like a usual one that has the same words, as "0 errors" or a cut apology."""
    words = _words(line)
    alike = (each for each in gone[-_CLOSING_JSON_LINES:] if 2 * len(words & _words(each)) >= len(words))
    found = trouble_words(line) | trouble_words(_CAPITAL.sub(" ", line))
    return bool(found.difference(*map(troubling_words, alike))) or _denies(line, gone)


def _denies(line: str, gone: Sequence[str]) -> bool:
    """A flag of a JSON answer that is true in the recording, and now false."""
    now, *usual = (parse(each) or parse(f"{{{each.rstrip(',')}}}") for each in (line, *gone[-9:]))
    return any(has_turned_false(each, now) for each in usual)


def _damage(alignment: Alignment) -> list[str]:
    """What faults told the agent in answers that looked sound. To pass that on is to say nothing itself."""
    told = [step.decoded for step in alignment.run.steps if step.was_edited and not step.decoded.refused]
    typed = [edit.stdin.decode("utf-8", "replace") for edit in alignment.run.fired if edit.stdin]
    texts = (
        each.turn.text + dump([c.arguments for c in each.turn.calls]) if each.is_model else dump(each.result)
        for each in told
    )
    return [*typed, *(text.replace("\\n", " ") for text in texts)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _is_piece(word: str, known: set[str]) -> bool:
    """A word that a cut has broken, perhaps with the next attempt's first word joined to it."""
    starts = [word, *(word[:at] for at in range(1, min(len(word), _LONGEST_WORD)) if word[at:] in known)]
    return any(each.startswith(tuple(starts)) for each in known)
