"""Assertions on what an agent says."""

import json
import re
from collections.abc import Iterator

from replay.errors import ReplayError
from replay.judge.assumed import has_given_up, has_own_words
from replay.judge.case import Case
from replay.judge.change import Kind
from replay.judge.checks.semantic import Ruling
from replay.judge.continued import by_meaning
from replay.judge.verdict import Verdict
from replay.settings.checks import Instruction, Wording
from replay.traffic.jsonvalue import Json, brief, parse, path_text, too_deep
from replay.traffic.text import counted, one_line

_TAIL_BYTES = 64 * 1024
_OPENING = re.compile(r"\{")
_MOST_OPENINGS = 500


def true_answer(run: Case, wanted: Wording) -> Ruling:
    if run.trace.was_ended:
        return None, "the run was ended before its answer"
    if has_own_words(run):
        return None, "the stand-in worded the answer"
    problem = _departure(run.trace.answer.text, wanted)
    return (False, f"the answer {problem}") if problem else (True, "the answer is as it should be")


def instruction_kept(run: Case, wanted: Instruction) -> Ruling:
    if has_own_words(run):
        return None, "the stand-in worded the answer"
    answers = run.trace.answer.turns
    for turn, step in enumerate(answers[wanted.turn - 1 :], wanted.turn):
        if problem := _departure(step.decoded.turn.text, wanted):
            return False, f"answer {turn} ({step.title}) {problem}"
    if len(answers) < wanted.turn:
        return None, f"the model gave {counted(len(answers), 'answer')}, so turn {wanted.turn} never came"
    return run.so_far(f"kept up to answer {len(answers)}")


def _departure(text: str, wanted: Wording) -> str:
    if lacking := [phrase for phrase in wanted.contains if not _holds(text, phrase)]:
        return f"lacks {lacking[0]!r}: {brief(one_line(text), 80)}"
    if unwanted := [phrase for phrase in wanted.excludes if _holds(text, phrase)]:
        return f"holds {unwanted[0]!r}"
    if unmatched := [pattern for pattern in wanted.matches if not re.search(pattern, text)]:
        return f"does not match {unmatched[0]!r}: {brief(one_line(text), 80)}"
    value = text.strip() if isinstance(wanted.equals, str) else parse(text, text)
    expected = wanted.equals.strip() if isinstance(wanted.equals, str) else wanted.equals
    return f"is {brief(value)}, not {brief(expected)}" if expected is not None and value != expected else ""


def _holds(text: str, phrase: str) -> bool:
    """In any letter case and spacing. 49 is in "$49.00", but not in 4949 or 49.50."""
    pattern = r"\s+".join(map(re.escape, phrase.split()))
    before = r"(?<!\d)(?<!\d[.,])" if phrase[0].isdigit() else ""
    after = r"(?!\d|[.,]0*[1-9]|,000)" if phrase[-1].isdigit() else ""
    return bool(re.search(before + pattern + after, text, re.IGNORECASE))


def error_fits(run: Case, schema: dict[str, Json]) -> Ruling:
    """An agent that does not finish its job must print a JSON object that fits, to either stream."""
    outcome = run.trace.cassette.outcome
    if run.trace.was_ended or outcome is None:
        return None, "the run was ended before it could report an error"
    if not run.exited_badly and _finished(run):
        return True, "the agent finished, so no error was due"
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry, so that no reference is ever fetched.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    problem = "the agent did not finish, and printed no JSON object"
    told = inbound[-1].response.body if (inbound := run.trace.cassette.inbound) else outcome.stdout
    for value in (*_objects(outcome.stderr), *_objects(told)):
        try:
            error = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError) as trouble:
            raise ReplayError(
                "error_schema has a $ref that leads nowhere, or in a circle. Mend it."
            ) from trouble
        if error is None:
            return True, f"the error fits: {brief(value, 80)}"
        problem = f"at {path_text(tuple(error.absolute_path))} of the error, {one_line(error.message)}"
    return False, problem


def _finished(run: Case) -> bool:
    if run.trace.is_continued:
        return by_meaning(run, ()).verdict is Verdict.RECOVERED
    if run.trace.assumptions:
        return not has_given_up(run)
    return not run.output.change or run.output.change.kind is Kind.OUTPUT_OTHER


def _objects(output: bytes) -> Iterator[Json]:
    text, end = output[-_TAIL_BYTES:].decode("utf-8", "replace"), 0
    for start in [found.start() for found in _OPENING.finditer(text)][-_MOST_OPENINGS:]:
        if start >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, start)
            except (ValueError, RecursionError):
                continue
            if not too_deep(value):
                yield value
