"""Refusing the selectors, in what a user has just written, that can match nothing.

Stored pins and results never come this way, so they open whatever they hold.
"""

from collections.abc import Iterator

from replay.errors import ReplayError
from replay.settings.checks import Checks
from replay.settings.policy import Policy
from replay.settings.schema import Settings, Written
from replay.settings.section import SELECTS, Section
from replay.trace.selector import Selector, misspelt
from replay.trace.steps import Trace
from replay.traffic.jsonvalue import Path

# These decide how a request is answered, which is before its branch is known.
_NO_BRANCH = ("reads", "writes", "ignored", "tool_name")


def checked(section: Settings | Checks | Policy, file: str = "") -> tuple[Written, ...]:
    """Where each of its selectors stands. With no file, it was given as `checks=`."""
    written = tuple(Written(text, file, keys) for keys, text in _selectors(section, ()))
    for each in written:
        is_early = each.keys[:2] == ("effects", "forbidden") or any(key in _NO_BRANCH for key in each.keys)
        if Selector.of(each.text).kind == "branch" and is_early:
            raise _error(each, "A branch is known only after the run. Name the tool, or use `checks`.")
        if problem := call_problem(each.text):
            raise _error(each, problem)
    return written


def call_problem(text: str) -> str:
    """Why the text could name no tool call, in whatever run."""
    selector = Selector.of(text)
    if selector.is_for_models:
        return "Only tool calls count here. For a tool of that name, write 'tool:model'."
    if selector.position:
        return "A number or `last` names a place in one recording, so only a fault takes it. Name the tool."
    return selector.problem


def refuse_slips(settings: Settings, trace: Trace) -> None:
    """A name that the recording lacks may be right, unless it is a slip of one that the recording has."""
    bare = [each for each in settings.written if Selector.of(each.text).kind in ("name", "keyword")]
    if not bare:
        return
    known = {*trace.tools, *trace.declared, *(step.operation for step in trace.steps if step.operation)}
    # A request repeats the list, so the first and the last are enough to see what is offered.
    ends = trace.model_steps[:1] + trace.model_steps[-1:]
    known.update(tool.name for step in ends for tool in step.decoded.prompt().tools)
    # Where both spellings are written, two tools are meant.
    others = known - {each.text.removeprefix("tool:") for each in settings.written}
    for each in bare:
        selector = Selector.of(each.text)
        is_known, exact = any(map(selector.matches_name, known)), f"'tool:{selector.glob}'"
        if selector.kind == "keyword":
            if is_known and each.keys[:2] != ("effects", "reads"):
                raise _error(
                    each, f"This word names a class of calls. For the tool, write {exact}.", "is unclear"
                )
        elif not is_known and (meant := misspelt(selector.glob, others)):
            raise _error(each, f"Did you mean {meant!r}? If it is another tool, write {exact}.")


def _error(written: Written, problem: str, verdict: str = "matches nothing") -> ReplayError:
    from replay.store.documents import error_at

    message = f"{written.text[:200]!r} {verdict}. {problem}"
    return (
        error_at(written.file, written.keys, message)
        if written.file
        else ReplayError(f"in checks=: {message}")
    )


def _selectors(value: object, keys: Path, is_selector: bool = False) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str) and is_selector:
        yield keys, value
    elif isinstance(value, tuple):
        for index, member in enumerate(value):
            yield from _selectors(member, (*keys, index), is_selector)
    elif isinstance(value, Section):
        for name, field in type(value).model_fields.items():
            yield from _selectors(getattr(value, name), (*keys, name), SELECTS in field.metadata)
