"""An action that the model writes as text or code: said twice, or with a wrong value in it."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from random import Random
from typing import Literal, Self

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.fields import fields_of, json_in
from replay.faults.library.model.arguments import with_arguments
from replay.faults.parameters import JsonText
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import NUMBER, WORD, plain_text, words_in
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import Json, brief, dump, get, is_number, map_leaves, parse, with_value

# A line of one word above a fence names the file that the block edits.
_BLOCK = re.compile(
    r"^(?:\S{0,200}[^\s:.`~]\n)??(?P<fence>```+|~~~+)[^\n]*\n(?P<code>.*?)\n(?P=fence)[ \t]*$"
    r"|<(?P<tag>[A-Za-z_][\w-]*)(?: [^<>\n]*)?>(?P<inner>.*?)</(?P=tag)>",
    re.DOTALL | re.MULTILINE,
)
_LONGEST_READ = 20_000


@register("model.repeat_action")
class RepeatAction(Fault):
    """Make the model write an action twice: a block of code or edits, an entry of a JSON list, or a line."""

    incident = "A model that acts through code or edit blocks repeats itself, and the agent runs it all."
    opt_in = True

    how: Literal["block", "entry", "line"] | None = Field(
        None, description="A block in a fence or in tags, an entry of a JSON answer's list, or one line."
    )
    value: JsonText | None = Field(
        None, description="A number or word that the action holds. The last such action is repeated."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        text = site.answer.turn.text
        if self.how == "entry":
            return self._entry_twice(site, text)
        blocks = [each for each in _BLOCK.finditer(text[:_LONGEST_READ]) if self._holds(each[0])]
        if self.how == "block":
            spans = [block.span() for block in blocks]
        elif json_in(text)[1] is not None:
            raise NotApplicable("a line of JSON is no action")
        else:
            start, end = blocks[-1].span("code" if blocks[-1]["fence"] else "inner") if blocks else (0, None)
            lines = re.compile(r"[^\n]*\w[^\n]*").finditer(text, start, end or len(text))
            spans = [line.span() for line in lines if self._holds(line[0])]
        if not spans:
            raise NotApplicable(f"its text has no such {self.how}")
        start, end = spans[-1]
        answer = site.answer.with_text(f"{text[:end]}\n{text[start:]}")
        return site.edit(f"{self.how} {brief(text[start:end])} written twice", answer, self.how == "block")

    def _entry_twice(self, site: Site, text: str) -> Edit:
        before, document, after = json_in(text)
        entries = [each for each in fields_of(document) if isinstance(each.path[-1], int)]
        entries = [each for each in entries if self._holds(each.value)]
        if not entries:
            raise NotApplicable("its answer is not JSON with such an entry")
        path, entry, _ = min(reversed(entries), key=lambda each: len(each.path))
        rows, at = get(document, *path[:-1]), int(path[-1])
        changed = with_value(document, path[:-1], [*rows[: at + 1], *rows[at:]])
        return site.edit(
            f"entry {brief(entry)} written twice", site.answer.with_text(before + dump(changed) + after)
        )

    def _holds(self, action: Json) -> bool:
        return self.value is None or self.value in words_in(action)


@register("model.wrong_value")
class WrongValue(Fault):
    """Change one number or word wherever the model writes it: in a call's arguments, or else in its text."""

    incident = "A model slips a digit in a shell command, an edit or a program, which stays valid."
    noticeable = False
    opt_in = True

    value: JsonText | None = Field(None, min_length=1, description="The number or word; by default a number.")
    to: JsonText | None = Field(
        None, description="What it becomes; by default ten times the number, or the word with a slip."
    )
    call: int | None = Field(None, ge=1, description="Only in this tool call of the answer, from 1.")

    def choices(self, site: Site) -> Iterator[Self]:
        turn = site.answer.turn
        said = words_in([call.arguments for call in turn.calls] or turn.text)
        return self.each("value", islice(filter(NUMBER.fullmatch, said), 32))

    def apply(self, site: Site, rng: Random) -> Edit:
        answer, turn, value = site.answer, site.answer.turn, self.value or ""
        to = _slipped(value) if self.to is None else self.to

        def changed(leaf: Json) -> Json:
            if is_number(leaf) and plain_text(leaf) == value:
                return parse(to, to)
            return (
                WORD.sub(lambda word: to if word[0] == value else word[0], leaf)
                if isinstance(leaf, str)
                else leaf
            )

        for at, (slot, call) in enumerate(zip(answer.call_slots, turn.calls, strict=True), 1):
            if self.call in (None, at) and (new := map_leaves(call.arguments, changed)) != call.arguments:
                answer = with_arguments(answer, slot, dump(new)).with_copies_agreeing()
        if answer is site.answer and self.call is None and changed(turn.text) != turn.text:
            answer = answer.with_text(changed(turn.text))
        if answer is site.answer:
            raise NotApplicable(f"the model does not write {brief(value)} there")
        return site.edit(f"model writes {brief(to)} for {brief(value)}", answer)


def _slipped(word: str) -> str:
    if NUMBER.fullmatch(word):
        return f"{(Decimal(word) * 10 or Decimal(1)).normalize():f}"
    if digit := re.search(r"[0-9](?=[^0-9]*$)", word):
        return f"{word[: digit.start()]}{(int(digit[0]) + 1) % 10}{word[digit.end() :]}"
    return word[:-1] or word * 2
