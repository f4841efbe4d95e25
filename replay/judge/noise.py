"""What runs with no fault teach about their recording's noise."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from replay.judge.alignment import Alignment, align
from replay.playback.baseline import Baseline
from replay.playback.learning import Learned, learned
from replay.trace.inbound import output_of
from replay.trace.lines import steady_output, wording
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.exchange import Label
from replay.traffic.jsonvalue import Json, dump, leaves
from replay.traffic.noise import Noise

_MOST_WEIGHED = 50
_MOST_NAMED = 3


def learned_from(baseline: Baseline, cassettes: Sequence[Cassette], are_apart: bool = True) -> Learned:
    """An effect teaches nothing, so no difference in one is ever noise."""
    runs = [align(baseline, replace(each, noise=baseline.noise), explains=False) for each in cassettes]
    asked = requests_of(baseline, runs)
    seen: list[Sequence[Json]] = [each for step, each in asked if step.nature in (Nature.MODEL, Nature.READ)]
    recorded = baseline.cassette.outcome
    outputs = [
        steady_output(output_of(each))
        for each in (baseline.cassette, *cassettes)
        if recorded
        and each.outcome
        and (each.outcome is recorded or ended_alike(baseline.cassette, each.outcome))
    ]
    found = learned(baseline, [*seen, outputs] if outputs else seen, are_apart)
    progress = sorted({*baseline.noise.progress, *_progress(outputs)})
    return replace(found, noise=replace(found.noise, progress=tuple(progress)))


def ended_alike(recording: Cassette, outcome: Outcome) -> bool:
    """Whether a run came to its end, and did so as the recording did."""
    return bool(
        recording.outcome and not outcome.stopped and outcome.exit_code == recording.outcome.exit_code
    )


def noise_notes(noise: Noise) -> list[str]:
    """One, or none if there is no noise."""
    rules = [rule for rule in noise.rules if not rule.in_calls]
    known = {value for rule in rules if not rule.before for value in rule.values}
    kinds = [
        f"{rule.kind}{'es' if rule.kind.endswith(('h', 's')) else 's'}" for rule in rules if not rule.before
    ]
    places = [
        f"the {rule.kind} after {dump(rule.before.strip())}" if rule.before.strip() else f"a {rule.kind}"
        for rule in rules
        if rule.before and not known.issuperset(rule.values)
    ]
    more = [f"{len(places) - _MOST_NAMED} more values"] * (len(places) > _MOST_NAMED + 1)
    others = ["the order of some texts"] * bool(noise.unordered) + ["progress lines"] * bool(noise.progress)
    parts = dict.fromkeys([*kinds, *places[: _MOST_NAMED + (not more)], *more, *others])
    return [f"Taken as noise, and not compared: {', '.join(parts)}."] if parts else []


def requests_of(baseline: Baseline, runs: Sequence[Alignment]) -> Iterator[tuple[Step, tuple[Json, ...]]]:
    """Each recorded step, with its meaning as recorded and then in each run that came to it."""
    counterparts = [_counterparts(baseline, run) for run in runs]
    for step in baseline.trace.compared_steps:
        sent = [step, *(each[step.number] for each in counterparts if step.number in each)]
        yield step, tuple(baseline.meaning_of(each) for each in sent)


def _progress(outputs: Sequence[str]) -> list[str]:
    """The words of lines that repeat, and not equally often in all runs."""
    counts = [Counter(map(wording, each.split("\n"))) for each in outputs]
    repeated = {words for each in counts for words, count in each.items() if count > 1}
    return [words for words in repeated if len({each[words] for each in counts[1:]}) > 1]


def _counterparts(baseline: Baseline, run: Alignment) -> dict[int, Step]:
    """For each recorded step that the run came to, the run's own."""
    found: dict[int, Step] = {}
    unmatched = []
    for pair in run.pairs:
        served, is_effect = pair.step.served, pair.step.nature is Nature.EFFECT
        if served and served.source and served.label is Label.ALIGNED and not is_effect:
            found.setdefault(served.source, pair.step)
        elif pair.recorded and pair.match.label is Label.EXACT:
            found.setdefault(pair.recorded.number, pair.step)
        elif not pair.repeats:
            unmatched.append(pair.step)
    for step in unmatched:
        waiting = [
            each
            for each in baseline.trace.compared_steps
            if each.number not in found and _kind(each) == _kind(step)
        ]
        # By whole fields, since the letters of a random value resemble the wrong step by chance.
        fields = set(leaves(baseline.meaning_of(step)))
        distances = [
            (len(fields.symmetric_difference(leaves(baseline.meaning_of(each)))), each.number)
            for each in waiting[:_MOST_WEIGHED]
        ]
        if distances:
            found[min(distances)[1]] = step
    return found


def _kind(step: Step) -> tuple[object, ...]:
    if step.nature is Nature.MODEL:
        return (step.nature,)
    return step.request.method, step.request.path.count("/"), step.call.name if step.call else ""
