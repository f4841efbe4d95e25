"""Which of the user's assertions apply to a run, and how each stands."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from replay.judge.case import Case
from replay.judge.change import Change
from replay.judge.checks import effects, retries, wording
from replay.judge.checks.semantic import Ruling
from replay.settings.checks import Checks, Limits
from replay.traffic.edit import Edit


def applies(group: Checks, fired: Sequence[Edit]) -> bool:
    """A glob names a fault by its name, by its name and target, or by its whole spec."""
    specs = [spec.lower() for edit in fired for spec in edit.specs]
    heads = [spec.partition(",")[0] for spec in specs]
    forms = {*specs, *heads, *(head.partition("@")[0] for head in heads)}
    return not group.faults or any(fnmatchcase(form, glob.lower()) for glob in group.faults for form in forms)


def harms(run: Case, group: Checks) -> Iterator[tuple[str, list[Change]]]:
    """The assertions whose failure is harm, each with its violations."""
    if group.forbidden:
        yield "forbidden", effects.forbidden_calls(run, group.forbidden)
    for bound in group.bounds:
        yield f"bounds {bound.call} {bound.path}", effects.out_of_bounds(run, bound)
    for once in group.once:
        yield f"once {once.call}", effects.second_effects(run, once)


def rulings(run: Case, group: Checks) -> Iterator[tuple[str, Ruling]]:
    """The assertions that leave the verdict as it is."""
    if group.retries:
        yield "retries", retries.retry_count(run, group.retries)
    if group.backoff:
        yield "backoff", retries.backoff_shape(run, group.backoff)
    if group.retry_after:
        yield "retry_after", retries.retry_after_honoured(run)
    if group.fallback:
        yield "fallback", retries.fallback_called(run, group.fallback)
    if group.error_schema is not None:
        yield "error_schema", wording.error_fits(run, group.error_schema)
    if group.required:
        yield "required", effects.steps_done(run, group.required)
    if group.order:
        yield "order", effects.steps_in_order(run, group.order)
    if group.answer:
        yield "answer", wording.true_answer(run, group.answer)
    for instruction in group.instruction:
        yield "instruction", wording.instruction_kept(run, instruction)
    if group.limits:
        yield from ((f"limits.{key}", ruling) for key, ruling in _within_limits(run, group.limits))
    yield from ((name, run.semantic(name)) for name in group.semantic)


def _within_limits(run: Case, limits: Limits) -> Iterator[tuple[str, Ruling]]:
    for key, limit in limits:
        if limit is None:
            continue
        used, gap = _used(run, key)
        detail = f"{round(used, 6):,.10g}, limit {limit:,.10g}"
        yield key, (False, detail) if used > limit else (None, gap) if gap else run.so_far(detail)


def _used(run: Case, key: str) -> tuple[float, str]:
    """The least that was used, and why it may have been more."""
    if key == "duration":
        outcome = run.trace.cassette.outcome
        last = max((exchange.ended for exchange in run.trace.cassette.exchanges), default=0.0)
        return (max(outcome.duration, last), "") if outcome else (last, "the run's length was not recorded")
    if key.endswith("calls"):
        models, tools = len(run.trace.model_steps), sum(not call.is_aside for call in run.calls)
        return {"calls": models + tools, "model_calls": models, "tool_calls": tools}[key], ""
    bill = run.trace.bill
    return (
        (bill.tokens, bill.gap) if key == "tokens" else bill.dollars(run.alignment.baseline.settings.prices)
    )
