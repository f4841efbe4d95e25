"""Fault specs made into edits of one recording."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from replay.errors import ReplayError
from replay.faults.base import Fault
from replay.faults.mutation.engine import edits_at
from replay.faults.mutation.observed import ObservedStep
from replay.faults.mutation.spec import Spec, parse_spec
from replay.faults.mutation.targets import Targets
from replay.faults.site import NotApplicable, Site, Surroundings
from replay.trace.inbound import visits_in
from replay.trace.nature import Nature
from replay.trace.prices import Model
from replay.trace.steps import Step, Trace
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.edit import Edit

_MOST_LISTED = 12


class Mutator:
    """Reads the recording once, so that each mutant costs only its own edits.

    Edits of one exchange that share a schedule are applied on top of each other, in the order
    given. Where that cannot be (an error has no stream to cut) they take turns: each request gets
    the first edit that still fires.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.targets = Targets(trace)
        self._around = _surroundings(trace)
        self._rankings: dict[Fault, list[Step]] = {}

    def site(self, step: Step) -> Site:
        return Site(step, self._around)

    def edits(
        self, specs: Iterable[str | Spec], seed: int = 0, earlier: Sequence[Edit] = ()
    ) -> tuple[Edit, ...]:
        edits = list(earlier)
        # An edit of a request and one of its response never stack.
        latest = {(edit.exchange, bool(edit.asks)): index for index, edit in enumerate(edits)}
        for rule, given in enumerate(specs, max((edit.rule + 1 for edit in edits), default=0)):
            spec = parse_spec(given) if isinstance(given, str) else given
            for step, edit in self._aim(spec, seed):
                index = latest.get((edit.exchange, bool(edit.asks)))
                if index is not None and (stacked := self._stacked(edits[index], step, spec, seed)):
                    edits[index] = stacked
                else:
                    latest[edit.exchange, bool(edit.asks)] = len(edits)
                    edits.append(replace(edit, rule=rule))
        if sum(edit.stdin is not None for edit in edits) > 1:
            raise ReplayError("two of the faults replace the agent's input. Give one of them at a time.")
        return tuple(edits)

    def _aim(self, spec: Spec, seed: int) -> list[tuple[Step, Edit]]:
        target = spec.target or spec.fault.default_target
        try:
            steps = self.targets.find(target) if target else self._most_telling_first(spec)
        except ReplayError as error:
            if spec.optional:
                return []
            raise ReplayError(f"in {spec.title}: {error}") from error
        edits, reasons = [], []
        for step in steps:
            try:
                edits.append((step, next(edits_at(spec, self.site(step), seed))))
            except NotApplicable as reason:
                reasons.append(f"at {step.name}, {reason}")
            if edits and not target:
                break
        if not edits and not spec.optional:
            raise ReplayError(self._explain(spec, reasons, seed))
        if len(edits) > 1 and (
            spec.timing.after or spec.timing.nth or spec.timing.duration or spec.timing.start
        ):
            # Their schedule counts across the whole target, so only the spec as given makes them again.
            return [(step, replace(edit, specs=(str(spec),))) for step, edit in edits]
        return edits

    def _most_telling_first(self, spec: Spec) -> list[Step]:
        fault = spec.fault
        if fault not in self._rankings:
            self._rankings[fault] = sorted(
                (*self.trace.compared_steps, *self.targets.observed),
                key=lambda step: (
                    isinstance(step, ObservedStep),
                    step.decoded.refused,
                    -fault.weight(self.site(step)),
                ),
            )
        return self._rankings[fault]

    def _stacked(self, below: Edit, step: Step, spec: Spec, seed: int) -> Edit | None:
        if spec.fault.replaces or below.schedule != spec.timing.schedule():
            return None
        around = (
            self._around if below.stdin is None else replace(self._around, stdin=below.stdin, approvals=())
        )
        try:
            site = replace(self._as_left_by(below, step), around=around)
            above = next(edits_at(spec, site, seed, below))
        except NotApplicable:
            return None
        if below.client or above.client:
            return None
        return replace(
            above,
            specs=below.specs + above.specs,
            rule=below.rule,
            committed=below.committed and (above.committed or not site.step.committed),
            noticeable=below.noticeable or above.noticeable,
            harmless=below.harmless and above.harmless,
            window=above.window or below.window,
            loops=above.loops or below.loops,
            asks=above.asks or below.asks,
            stdin=below.stdin if above.stdin is None else above.stdin,
            signal=above.signal or below.signal,
            restarts=above.restarts or below.restarts,
        )

    def _as_left_by(self, below: Edit, step: Step) -> Site:
        if below.asks is None:
            return self.site(step).with_response(below.response)
        asking = self.trace.step(below.exchange)
        exchange = replace(asking.decoded.exchange, request=below.asks)
        asking = replace(asking, decoded=Decoded(exchange, asking.decoded.codec))
        return self.site(step.carried_by(asking) if isinstance(step, ObservedStep) else asking)

    def _explain(self, spec: Spec, reasons: list[str], seed: int) -> str:
        places = ", ".join(islice(self._places(spec, seed), _MOST_LISTED))
        advice = f"It applies at: {places}." if places else "It applies nowhere in this cassette."
        why = "; ".join(reasons[:3]) or "there is no traffic"
        return f"{spec.title} cannot apply: {why}. {advice}"

    def _places(self, spec: Spec, seed: int) -> Iterator[str]:
        for step in (*self.trace.compared_steps, *self.targets.observed):
            with suppress(NotApplicable):
                next(edits_at(spec, self.site(step), seed))
                yield step.name


def _surroundings(trace: Trace) -> Surroundings:
    answers = [step for step in trace.answer.steps if step.decoded.turn.text]
    models = Counter(Model.of(step.decoded) for step in trace.model_steps)
    outcome = trace.cassette.outcome
    calls_in = Counter(tie.asked_in for tie in trace.ties)
    legs = {number for tie in trace.ties if calls_in[tie.asked_in] > 1 for number in tie.exchanges}
    return replace(
        Surroundings.of(trace.steps, [(effect.number, effect.body) for effect in trace.effects]),
        writing_tools=frozenset(
            name for name, use in trace.tools.items() if use.classed.nature is Nature.EFFECT
        ),
        final_answer=answers[-1].decoded.turn.text if answers else "",
        final_step=answers[-1].number if answers else 0,
        model=models.most_common(1)[0][0] if models else Model(),
        stdin=outcome.stdin if outcome else b"",
        approvals=trace.approvals.given,
        visits=tuple(visits_in(trace.cassette)),
        first_step=trace.compared_steps[0].number if trace.compared_steps else 0,
        fanned_out=frozenset(legs | {step.number for step in trace.steps if step.branch}),
    )
