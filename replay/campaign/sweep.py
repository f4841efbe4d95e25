"""Repeated runs at several fault rates, over many cassettes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from replay.campaign.messages import RunRequest
from replay.campaign.options import MAX_MUTANTS, Execution
from replay.campaign.progress import Watch, unwatched
from replay.campaign.running import proven_baselines, run_all
from replay.campaign.selection import specs_matching
from replay.errors import ReplayError, did_you_mean
from replay.faults.mutation.mutator import Mutator
from replay.faults.mutation.spec import Spec
from replay.judge.rates import PASSING, Level, pass_to_the, wilson
from replay.judge.verdict import WORST_FIRST, Verdict
from replay.playback.baseline import Baseline
from replay.runner.replaying import Agent
from replay.runner.trial import closing_notes

KINDS = {
    "typos": "input.typos",
    "order": "input.order",
    "distractors": "input.distractor",
    "paraphrases": "input.paraphrase",
}
_DEFAULT_FAULT = "http.status,code=503"
_DEFAULT_RATES = (0.05, 0.1, 0.2, 0.4)
_DEFAULT_K = 5


@dataclass(frozen=True)
class SweepOptions:
    faults: tuple[str, ...] = ()
    """Each is swept on its own."""
    rates: tuple[float, ...] = ()
    repeats: int = 20
    k: int | None = None
    seed: int = 0
    fail_on: frozenset[Verdict] | None = None
    execution: Execution = field(default_factory=Execution)
    kinds: tuple[str, ...] = ()
    """The variants of the input, for a sweep of those and not of rates."""
    paraphrases: tuple[str, ...] = ()
    """Without any, a model writes them."""

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in KINDS:
                hint = did_you_mean(kind, KINDS)
                raise ReplayError(f"{kind!r} is no kind of variant.{hint} They are: {', '.join(KINDS)}.")
        for rate in self.rates:
            if not 0 <= rate <= 1:
                raise ReplayError(f"a rate is a chance from 0 to 1, not {rate:g}. Write 0.1 or 10%.")
        if self.repeats < 1:
            raise ReplayError(f"the number of repeats must be 1 or more, not {self.repeats}.")
        if self.k is not None and not 1 <= self.k <= self.repeats:
            raise ReplayError(f"k must be from 1 to the number of repeats, {self.repeats}, not {self.k}.")


@dataclass
class _Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    passes: Counter[str] = field(default_factory=Counter)
    fired: int = 0
    recovered: int = 0
    fails: bool = False


def parse_rates(lists: Sequence[str]) -> tuple[float, ...]:
    rates = []
    for text in (word.strip() for each in lists for word in each.split(",") if word.strip()):
        try:
            rates.append(float(text[:-1]) / 100 if text.endswith("%") else float(text))
        except ValueError:
            raise ReplayError(f"the rate {text!r} is not a number. Write 0.1 or 10%.") from None
    return tuple(rates)


def run_sweep(
    baselines: Mapping[str, Baseline], agent: Agent, options: SweepOptions, watch: Watch = unwatched
) -> tuple[tuple[Level, ...], tuple[str, ...]]:
    """A level for each fault and rate, and notes on how the runs were made."""
    specs = {str(spec): spec for text in options.faults or [_DEFAULT_FAULT] for spec in specs_matching(text)}
    levels = [(fault, rate) for fault in specs for rate in sorted(set(options.rates or _DEFAULT_RATES))]
    texts = [str(_at_rate(specs[fault], rate)) for fault, rate in levels]
    each_cassette = len(levels) * options.repeats
    if each_cassette * len(baselines) > MAX_MUTANTS:
        raise ReplayError(f"that is more than the limit of {MAX_MUTANTS:,} runs. Lower --repeats.")
    for name, baseline in baselines.items():
        mutator = Mutator(baseline.trace)
        try:
            for text in texts:
                mutator.edits([text])
        except ReplayError as error:
            raise ReplayError(f"in {name}, {error}") from error
    proofs = proven_baselines(baselines, agent, options.execution, dict.fromkeys(baselines, each_cassette))
    tallies: dict[int, _Tally] = defaultdict(_Tally)
    notes: dict[str, None] = {}
    for place, (name, proven) in enumerate(proofs.items()):
        # Each cassette has seeds of its own, so that their runs are independent.
        seeds = range(options.seed + place * options.repeats, options.seed + (place + 1) * options.repeats)
        requests = [RunRequest(level, (text,), seed) for level, text in enumerate(texts) for seed in seeds]
        with closing(run_all(proven, requests, watch, notes)) as replies:
            for reply in replies:
                if (trial := reply.trial) is None:
                    raise ReplayError(f"could not run {reply.request.faults[0]}: {'; '.join(reply.notes)}")
                tally = tallies[reply.request.number]
                tally.verdicts[trial.verdict] += 1
                tally.passes[name] += trial.verdict in PASSING
                tally.fired += reply.fired
                tally.recovered += reply.fired and trial.verdict in PASSING
                tally.fails |= trial.fails_under(options.fail_on)
    notes.update(dict.fromkeys(closing_notes(agent.fallback)))
    return tuple(_level(*level, tallies[at], options) for at, level in enumerate(levels)), tuple(notes)


def _at_rate(spec: Spec, rate: float) -> Spec:
    """Every request that the fault can apply to runs the risk, retries included."""
    if spec.timing.p != 1 and "p=" not in spec.fault.default_schedule:
        raise ReplayError(f"in the fault {str(spec)!r}: a sweep sets p itself. Give it as --rate.")
    timing = spec.timing.model_copy(update={"p": rate, "times": spec.timing.times or "always"})
    return replace(spec, target=spec.target or spec.fault.default_target or "all", timing=timing)


def _level(fault: str, rate: float, tally: _Tally, options: SweepOptions) -> Level:
    ks = sorted({1, options.k or min(_DEFAULT_K, options.repeats)})
    return Level(
        fault,
        rate,
        {verdict: tally.verdicts[verdict] for verdict in WORST_FIRST if tally.verdicts[verdict]},
        tally.fired,
        wilson(tally.recovered, tally.fired) if tally.fired else None,
        {k: pass_to_the(k, list(tally.passes.values()), options.repeats) for k in ks},
        tally.fails,
    )
