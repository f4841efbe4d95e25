"""The yes-or-no questions that an agent put to its user, and the lines of its input that answered them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from itertools import islice, product

from replay.trace.lines import output_lines
from replay.traffic.cassette import Outcome
from replay.traffic.limits import MAX_TYPED_LINES

_YES = re.compile(rb"\s*(y|yes|ok|approve|accept|allow|confirm)\s*", re.IGNORECASE)
_NO = re.compile(rb"\s*(n|no|reject|deny|cancel)\s*", re.IGNORECASE)
# What ends a question. Input from a pipe is not echoed, so the next output follows on the same line.
_CHOICES = re.compile(
    r"\b(?P<yes>y)\)?(?:es)?(?: ?[/|,] ?| or )\(?(?P<no>n)(?:\)?o)?\b"
    r"(?:[^\n\[\]()]{0,20}[\])])?(?: [\[(]\w{1,3}[\])])?[:? >]*",
    re.IGNORECASE,
)
_QUESTION_MARK = re.compile(r"\?(?: |$)", re.MULTILINE)
_MOST_SHOWN = 200


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    shown: tuple[str, ...]
    """The lines before it, since the last question."""
    presumes_yes: bool
    """As in `[Y/n]`, where an empty line approves."""


@dataclass(frozen=True, slots=True)
class Approval:
    question: Question
    line: int
    """The line of the input that answered it, from 0."""
    is_granted: bool


class Approvals:
    """Those of a recording. There are none unless its questions and its answers pair up."""

    def __init__(self, outcome: Outcome | None, said: Iterable[str]) -> None:
        """`said` has the model's texts. What the model asks is answered to the model, and is none."""
        self.given: tuple[Approval, ...] = ()
        self.lines = list(islice(BytesIO(outcome.stdin if outcome else b""), MAX_TYPED_LINES))
        plain = [at for at, line in enumerate(self.lines) if _YES.fullmatch(line) or _NO.fullmatch(line)]
        with_empty = sorted([*plain, *(at for at, line in enumerate(self.lines) if not line.strip())])
        self._said = "\n".join(said) if with_empty else ""
        self._stream, self._ending = "stdout", _CHOICES
        if not (outcome and with_empty):
            return
        for self._ending, self._stream in product((_CHOICES, _QUESTION_MARK), ("stdout", "stderr")):
            asked = self.questions_in(outcome)
            # `yes |` gives more answers than anybody asked for.
            spare = plain[: len(asked)] if len(set(self.lines)) == 1 and self._ending is _CHOICES else []
            for answers in (plain, with_empty, spare):
                if asked and len(asked) == len(answers):
                    self.given = tuple(map(self._approval, asked, answers))
                    return

    def questions_in(self, outcome: Outcome) -> list[Question]:
        """Read as the recording's were."""
        text, start = "\n".join(output_lines(getattr(outcome, self._stream))), 0
        found: list[Question] = []
        for ending in self._ending.finditer(text):
            *shown, line = text[start : ending.end()].strip().split("\n")
            if self._ending is _QUESTION_MARK and line.rpartition(": ")[2] in self._said:
                continue
            choices = ending.groupdict()
            presumes_yes = (choices.get("yes"), choices.get("no")) == ("Y", "n")
            found.append(Question(line, tuple(shown[-_MOST_SHOWN:]), presumes_yes))
            start = ending.end()
            if len(found) > MAX_TYPED_LINES:
                break
        return found

    def _approval(self, question: Question, at: int) -> Approval:
        line = self.lines[at]
        return Approval(question, at, bool(_YES.fullmatch(line) if line.strip() else question.presumes_yes))
