"""Recording, mutating, replaying and comparing single runs."""

from collections.abc import Mapping
from dataclasses import replace

from replay.api.arguments import Command, Faults, Paths, Scorers, agent_of, onward_of, opened, paths, words
from replay.api.baselines import prepare
from replay.checks.assess import assess
from replay.comparison.modes import in_mode, parse_mode
from replay.comparison.result import Result
from replay.errors import ReplayError
from replay.model.cassette import Cassette
from replay.playback.baseline import Baseline
from replay.runner.live.options import Live
from replay.runner.loops import wait_for
from replay.runner.scoring import Scoring, score
from replay.runner.trial import try_edits
from replay.store.continuations import folder_beside
from replay.store.files import AnyPath
from replay.store.settings import GivenChecks, load_settings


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
    agent = agent_of(command, env, cwd, timeout, contain, onward_of(live, folder, samples, aligned))
    scoring = Scoring.of(judge, judge_url, scorers)
    baseline, edits = prepare(cassette, faults, seed, config, rules=rules, checks=checks, policy=policy)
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
    result = assess(Baseline(before, load_settings(config, checks, paths(policy))), after)
    return score(in_mode(result, chosen) if chosen else result, scoring)
