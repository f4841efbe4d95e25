"""Which steps a fault's target names."""

from replay.errors import ReplayError, did_you_mean
from replay.faults.mutation.observed import observed_steps
from replay.trace.nature import Nature
from replay.trace.selector import KEYWORDS, Selector
from replay.trace.steps import Step, Trace

_MOST_LISTED = 24


def as_target(text: str) -> Selector:
    """In the settings `Read` is a tool's name. As a target it is the keyword, in any letter case."""
    first, colon, rest = text.partition(":")
    return Selector.of(first.lower() + colon + rest if first.lower() in KEYWORDS else text)


def aims_at(target: Selector, step: Step) -> bool:
    if target.aims_at_urls and target.matches_request(step.request):
        return True
    model = step.decoded.model if target.kind == "model" else ""
    return step.nature is not Nature.TELEMETRY and target.matches(step, model)


class Targets:
    """Remembers each group, so that finding one step costs the same in any length of cassette."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._groups: dict[Selector, list[Step]] = {}
        self.observed = observed_steps(trace)
        names = [name for s in (*trace.steps, *self.observed) for name in (s.tool, s.operation, s.branch)]
        names += [step.decoded.model for step in trace.model_steps]
        self._names = set(map(str.lower, names))

    def find(self, text: str) -> list[Step]:
        target = as_target(text)
        # A model's own name may end in a number.
        if (position := target.position) and target.glob.lower() not in self._names:
            group, place = position
            among = self._trace.steps if text.strip().isdigit() else self._group(group)
            steps = list(among[-1:] if place < 0 else among[place - 1 : place] if place else ())
        else:
            steps = self._group(target)
        if not steps:
            raise ReplayError(self._explain(text))
        return steps

    def _group(self, target: Selector) -> list[Step]:
        if target not in self._groups:
            steps = [step for step in self._trace.steps if aims_at(target, step)]
            # A tool that Replay intercepts is the better site, so the others join no group that has one.
            if not steps and target.kind in ("keyword", "name", "tool"):
                steps = [step for step in self.observed if target.matches(step)]
            self._groups[target] = steps
        return self._groups[target]

    def _explain(self, target: str) -> str:
        steps = (*self._trace.compared_steps, *self.observed)
        names = [step.name for step in steps if not step.name.isdigit()]
        names += dict.fromkeys(f"tool:{step.operation}" for step in steps if step.operation)
        names += dict.fromkeys(f"branch:{step.branch}" for step in self._trace.compared_steps if step.branch)
        groups = [f"tool:{step.tool}" for step in steps if step.tool]
        groups += [f"model:{step.decoded.model}" for step in self._trace.model_steps]
        hint = did_you_mean(target, [*names, *groups, *KEYWORDS])
        listed = [*names[:_MOST_LISTED], *["..."] * (len(names) > _MOST_LISTED)]
        listed += [f"an exchange number from 1 to {len(self._trace.steps)}", "or a URL glob"]
        return f"nothing in the cassette is {target!r}.{hint} The targets are: {', '.join(listed)}."
