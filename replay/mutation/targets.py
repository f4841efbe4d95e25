"""Which steps a target names."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from replay.errors import ReplayError, did_you_mean
from replay.mutation.observed import observed_steps
from replay.trace.nature import Nature, url_matches
from replay.trace.steps import Step, Trace

_MOST_LISTED = 24


def group_names(step: Step) -> Iterator[str]:
    """The targets, other than globs and single steps, that take in this step."""
    if step.nature is Nature.MODEL:
        yield from ("model", f"model:{step.decoded.model}")
    elif step.nature in (Nature.READ, Nature.EFFECT):
        yield from ("tool", step.nature.value)
        if step.tool:
            yield f"tool:{step.tool}"
    if step.nature is not Nature.TELEMETRY:
        yield from ("all", f"branch:{step.branch or 'main'}")


def is_glob(target: str) -> bool:
    return ("/" in target or "*" in target) and not target.startswith(("model:", "tool:", "branch:"))


def aims_at(target: str, step: Step) -> bool:
    """For a step on its own, as on live traffic. `GLOB` may have a method before it."""
    if not is_glob(target):
        return any(fnmatchcase(name, target) or name == target for name in (step.name, *group_names(step)))
    method, _, glob = target.rpartition(" ")
    return method.strip().upper() in ("", step.request.method) and url_matches(glob, step.request)


class Targets:
    """An index, so that finding one step costs the same in any length of cassette."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._matched: dict[str, list[Step]] = {}
        self._groups: dict[str, list[Step]] = defaultdict(list)
        for step in trace.steps:
            for name in group_names(step):
                self._groups[name].append(step)
        self.observed = observed_steps(trace)
        # A tool that Replay intercepts is the better site, so these join no group that has one.
        taken = {"all", *self._groups}
        for step in self.observed:
            for name in group_names(step):
                if name not in taken and not name.startswith("branch:"):
                    self._groups[name].append(step)

    def find(self, target: str) -> list[Step]:
        kind, colon, rest = target.partition(":")
        steps = self._find(target) or self._find(kind.lower() + colon + rest.replace("LAST", "last"))
        if not steps:
            raise ReplayError(self._explain(target))
        return steps

    def _find(self, target: str) -> list[Step]:
        if target.isascii() and target.isdigit() and len(target) < 10:
            return list(self._trace.steps[int(target) - 1 : int(target)]) if int(target) else []
        if target in self._groups:
            return self._groups[target]
        group, _, position = target.rpartition(":")
        if steps := self._groups.get(group):
            if position == "last":
                return steps[-1:]
            if position.isascii() and position.isdigit() and len(position) < 10 and int(position):
                return steps[int(position) - 1 : int(position)]
        if target not in self._matched:
            self._matched[target] = [step for step in self._trace.steps if aims_at(target, step)]
        return self._matched[target]

    def _explain(self, target: str) -> str:
        names = [s.name for s in (*self._trace.compared_steps, *self.observed) if not s.name.isdigit()]
        names += [name for name in self._groups if name.startswith("branch:") and name != "branch:main"]
        hint = did_you_mean(target, [*names, *self._groups])
        listed = [*names[:_MOST_LISTED], *["..."] * (len(names) > _MOST_LISTED)]
        listed += [f"an exchange number from 1 to {len(self._trace.steps)}", "or a URL glob"]
        return f"nothing in the cassette is {target!r}.{hint} The targets are: {', '.join(listed)}."
