"""A tool's result that is empty, partial, old or another's."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault, Likelihood
from replay.faults.parameters import JsonText
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.faults.values import with_dates_moved, with_note
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import (
    Json,
    Path,
    brief,
    get_dict,
    is_number,
    map_leaves,
    parse,
    path_text,
    walk,
    with_value,
)


class ResultFault(Fault):
    def weight(self, site: Site) -> int:
        # What a read returns steers what the agent does next; a write's receipt comes too late.
        return 1 if site.is_effect else 2 * bool(site.step.tool)


@register("tool.empty")
class EmptyResult(ResultFault):
    """Return nothing, with a good status."""

    incident = "An index is being rebuilt, or a filter matches nothing by mistake."
    likelihood = Likelihood.COMMON

    how: Literal["rows", "value", "null", "body"] | None = Field(
        None, description="Empty its longest list, empty the whole value, return null, or send no body."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        result = site.result
        if self.how == "rows":
            path, rows = _longest_list(result)
            summary = f"{path_text(path)} is empty (had {len(rows)})"
            return site.edit_result(summary, with_value(result, path, []), noticeable=False)
        if self.how == "body":
            return site.edit("body is empty", site.response.with_body(b""))
        empty = type(result)() if self.how == "value" and isinstance(result, (dict, list, str)) else None
        return site.edit_result(f"result is {brief(empty)}", empty, noticeable=empty != [])


@register("tool.partial")
class PartialResult(ResultFault):
    """Return the first half: of the longest list, or else of the fields or the text."""

    incident = "One shard times out, or only the first page comes back."
    likelihood = Likelihood.COMMON

    def apply(self, site: Site, rng: Random) -> Edit:
        result = site.result
        if any(isinstance(node, list) and len(node) > 1 for _, node in walk(result)):
            path, rows = _longest_list(result)
            summary = f"{path_text(path)} has {len(rows) // 2} of {len(rows)}"
            return site.edit_result(
                summary, with_value(result, path, rows[: len(rows) // 2]), noticeable=False
            )
        if not isinstance(result, (dict, str)) or len(result) < 2:
            raise NotApplicable("its result is too small to halve")
        half = len(result) // 2
        if isinstance(result, str):
            return site.edit_result("half of the text", result[:half], noticeable=False)
        return site.edit_result(f"{half} of {len(result)} fields", dict(list(result.items())[:half]))


@register("tool.stale")
class StaleResult(ResultFault):
    """Return what the same request returned earlier, or else the result with its dates moved back."""

    incident = "A cache or a read replica lags behind a write."
    noticeable = False

    days: int = Field(400, ge=1, le=36_500, description="How far back dates go.")

    def apply(self, site: Site, rng: Random) -> Edit:
        result, asked = site.result, (site.step.request.url, site.step.payload)
        for other in site.siblings:
            if other.number < site.step.number and (other.request.url, other.payload) == asked:
                summary = f"result is still that of exchange {other.number}"
                return site.edit_result(summary, other.decoded.result)
        older = map_leaves(
            result, lambda leaf: with_dates_moved(leaf, -self.days) if isinstance(leaf, str) else leaf
        )
        if older == result:
            raise NotApplicable("it holds no date, and never returned anything else")
        return site.edit_result(f"dates are {self.days} days old", older)


@register("tool.other_record")
class OtherRecord(ResultFault):
    """Return the result of another call of the same tool."""

    incident = "A cache key lacks a parameter, or a pool hands a reply to the wrong caller."
    noticeable = False

    def apply(self, site: Site, rng: Random) -> Edit:
        if site.result is None or not site.siblings:
            raise NotApplicable("no other call of the tool returned anything else")
        other = site.siblings[0]
        return site.edit_result(f"result is that of exchange {other.number}", other.decoded.result)


@register("tool.conflict")
class ConflictingResult(ResultFault):
    """Make the result state one of its numbers twice, with two values."""

    incident = "Two systems of record disagree, and the API merges them."
    noticeable = False

    def apply(self, site: Site, rng: Random) -> Edit:
        result = site.result
        for path, node in walk(result):
            if key := next((key for key, value in get_dict(node).items() if is_number(value)), ""):
                other = node[key] * 2 + 1
                changed = with_value(result, path, with_note(node, "corrected", {key: other}))
                return site.edit_result(f"{path_text((*path, key))} is both {node[key]} and {other}", changed)
        raise NotApplicable("its result has no field with a number")


@register("tool.result")
class OtherResult(ResultFault):
    """Return a result of your choice."""

    incident = "Whatever you have seen the tool return."
    noticeable = False
    opt_in = True

    value: JsonText | None = Field(None, description="The result: JSON, or else text.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.value is None:
            raise NotApplicable("it needs value=")
        new = parse(self.value, self.value)
        if new == site.result:
            raise NotApplicable("it returns that already")
        return site.edit_result(f"result is {brief(new)}", new)


def _longest_list(result: Json) -> tuple[Path, list[Json]]:
    lists = [(path, node) for path, node in walk(result) if isinstance(node, list) and node]
    if not lists:
        raise NotApplicable("its result holds no list")
    return max(lists, key=lambda found: len(found[1]))
