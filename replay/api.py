"""The public functions. Wherever a cassette is taken, its path will do."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from replay.checks.assess import assess
from replay.comparison.modes import in_mode, parse_mode
from replay.comparison.result import Result
from replay.errors import ReplayError
from replay.model.cassette import Cassette
from replay.model.edit import Edit
from replay.mutation.mutator import Mutator
from replay.playback.baseline import Baseline
from replay.runner.live.options import Live, Onward
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.runner.scorers import Scorer
from replay.runner.scoring import Scoring, score
from replay.runner.trial import try_edits
from replay.store.cassettes import load
from replay.store.continuations import folder_beside
from replay.store.files import AnyPath
from replay.store.rules import load_faults
from replay.store.settings import GivenChecks, load_settings

type Command = str | Sequence[AnyPath]
type Faults = str | Iterable[str]
type Paths = AnyPath | Iterable[AnyPath]
type Scorers = Scorer | Iterable[Scorer]


def record(
    command: Command,
    output: AnyPath,
    *,
    upstream_ca: AnyPath | None = None,
    personal: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: AnyPath | None = None,
    stdin: bytes = b"",
) -> Cassette:
    """Run the agent against its real upstreams, and write what happened to `output`."""
    from replay.runner import record as recording

    return recording.record(
        words(command),
        output,
        upstream_ca=upstream_ca,
        personal=personal,
        env=env,
        cwd=cwd,
        stdin=stdin,
        echo=False,
    ).cassette


def mutate(
    cassette: Cassette | AnyPath,
    faults: Faults = (),
    *,
    seed: int = 0,
    config: AnyPath | None = None,
    rules: Paths = (),
) -> Cassette:
    """The cassette with the faults' edits added. The same seed gives the same bytes."""
    baseline, edits = prepare(cassette, faults, seed, config, rules=rules)
    return replace(baseline.cassette, edits=edits, parent=baseline.digest)


def run(
    cassette: Cassette | AnyPath,
    command: Command,
    faults: Faults = (),
    *,
    seed: int = 0,
    timeout: float | None = None,
    config: AnyPath | None = None,
    env: Mapping[str, str] | None = None,
    cwd: AnyPath | None = None,
    contain: bool = True,
    rules: Paths = (),
    checks: GivenChecks = (),
    policy: Paths = (),
    judge: str | None = None,
    judge_url: str | None = None,
    scorers: Scorers = (),
    live: bool | Live = False,
    continuations: AnyPath | None = None,
    samples: int = 1,
    aligned: bool = False,
) -> Result:
    """Replay the cassette to the agent, offline unless `live`, and judge what it does."""
    folder = continuations or (None if isinstance(cassette, Cassette) else folder_beside(cassette))
    if not isinstance(live, (bool, Live)):
        raise ReplayError(f"live must be True, False or a replay.Live, not {type(live).__name__}.")
    leave = Live() if live is True else live or None
    onward = Onward(os.fspath(folder) if folder else None, leave, aligned, samples)
    if timeout is not None and not timeout > 0:
        raise ReplayError(f"the timeout must be a number of seconds above 0, not {timeout}.")
    scoring = Scoring.of(judge, judge_url, scorers)
    baseline, edits = prepare(cassette, faults, seed, config, rules=rules, checks=checks, policy=policy)
    agent = Agent(
        words(command),
        dict(os.environ if env is None else env),
        (cwd and os.fspath(cwd)) or None,
        timeout,
        contain,
        onward,
    )
    return wait_for(try_edits(agent, baseline, edits, scoring, seed))


def diff(
    base: Cassette | AnyPath,
    run: Cassette | AnyPath,
    *,
    mode: str | None = None,
    config: AnyPath | None = None,
    checks: GivenChecks = (),
    policy: Paths = (),
    judge: str | None = None,
    judge_url: str | None = None,
    scorers: Scorers = (),
) -> Result:
    """Compare any two runs, recorded or replayed."""
    chosen = None if mode is None else parse_mode(mode)
    scoring = Scoring.of(judge, judge_url, scorers)
    before, after = opened(base), opened(run)
    if after.edits and after.exchanges and not after.is_run:
        name = "the second cassette" if isinstance(run, Cassette) else run
        raise ReplayError(
            f"{name} is a mutant that no agent has met. Replay it first: `replay run MUTANT -o RUN -- CMD`."
        )
    result = assess(Baseline(before, load_settings(config, checks, _paths(policy))), after)
    return score(in_mode(result, chosen) if chosen else result, scoring)


def prepare(
    source: Cassette | AnyPath,
    faults: Faults,
    seed: int,
    config: AnyPath | None,
    *,
    rules: Paths = (),
    checks: GivenChecks = (),
    policy: Paths = (),
) -> tuple[Baseline, tuple[Edit, ...]]:
    """The recording, ready to replay, and its own edits followed by those of the faults."""
    cassette = opened(source)
    if not cassette.exchanges:
        name = "the cassette" if isinstance(source, Cassette) else source
        raise ReplayError(f"{name} holds no exchange, so there is nothing to replay. Record it again.")
    if cassette.is_run:
        # A run stands as a recording of whatever the agent met in it.
        exchanges = tuple(replace(exchange, served=None) for exchange in cassette.exchanges)
        cassette = replace(cassette, exchanges=exchanges, edits=())
    baseline = Baseline(cassette, load_settings(config, checks, _paths(policy)))
    specs = load_faults([faults] if isinstance(faults, str) else faults, _paths(rules))
    edits = Mutator(baseline.trace).edits(specs, seed, cassette.edits) if specs else cassette.edits
    if specs and edits == cassette.edits:
        raise ReplayError("none of the rules applies to the cassette. `replay show` lists what it holds.")
    return baseline, edits


def _paths(given: Paths) -> list[AnyPath]:
    return [given] if isinstance(given, (str, os.PathLike)) else list(given)


def opened(cassette: Cassette | AnyPath) -> Cassette:
    return cassette if isinstance(cassette, Cassette) else load(cassette)


def words(command: Command) -> tuple[str, ...]:
    return tuple(shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command])
