"""Recording, mutating, replaying and comparing single runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Unpack

from replay.api.arguments import Command, Faults, Paths, check_service, opened, words
from replay.api.baselines import prepare
from replay.api.options import DiffKeywords, RunKeywords, agent_of, refuse_unknown, scoring_of, settings_of
from replay.errors import ReplayError
from replay.judge.modes import parse_mode
from replay.judge.result import Result
from replay.judge.rules import USUAL, in_mode
from replay.judge.state_changes import held_against
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.playback.recognising import with_known_noise
from replay.runner.loops import wait_for
from replay.runner.replaying import Agent
from replay.runner.scoring import score
from replay.runner.trial import try_edits
from replay.store.files import AnyPath
from replay.store.selectors import refuse_slips
from replay.store.settings import load_settings
from replay.traffic.cassette import Cassette


def record(
    command: Command,
    output: AnyPath,
    *,
    upstream_ca: AnyPath | None = None,
    personal: bool = False,
    env: Mapping[str, str] | None = None,
    cwd: AnyPath | None = None,
    stdin: bytes = b"",
    keep_start: bool = True,
    config: AnyPath | None = None,
    inbound: str | None = None,
    client: Callable[[str], object] | None = None,
) -> Cassette:
    """Run the agent against its real upstreams, and write what happened to `output`.

    A service listens at `inbound`. `client` sends it requests, at the URL that it is called with.
    """
    from replay.runner import record as recording

    check_service(inbound, client)
    return recording.record(
        words(command),
        output,
        upstream_ca=upstream_ca,
        personal=personal,
        env=env,
        cwd=cwd,
        stdin=stdin,
        echo=False,
        keep_start=keep_start,
        services=load_settings(config).services,
        inbound=inbound,
        client=client,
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
    baseline, edits = prepare(cassette, faults, seed, load_settings(config), rules)
    return replace(baseline.cassette, edits=edits, parent=baseline.digest)


def run(
    cassette: Cassette | AnyPath, command: Command, faults: Faults = (), **options: Unpack[RunKeywords]
) -> Result:
    """Replay the cassette to the agent, offline unless `live`, and judge what it does."""
    refuse_unknown("run", options, RunKeywords)
    agent = agent_of(command, options)
    return tried(
        cassette,
        agent if isinstance(cassette, Cassette) else agent.with_answers_of(cassette),
        faults,
        options,
    )


def tried(cassette: Cassette | AnyPath, agent: Agent, faults: Faults, options: RunKeywords) -> Result:
    scoring, seed = scoring_of(options), options.get("seed", 0)
    baseline, edits = prepare(cassette, faults, seed, settings_of(options), options.get("rules", ()))
    return wait_for(try_edits(agent, baseline, edits, scoring, seed))


def diff(
    base: Cassette | AnyPath,
    run: Cassette | AnyPath,
    *,
    mode: str | None = None,
    **options: Unpack[DiffKeywords],
) -> Result:
    """Compare any two runs, recorded or replayed."""
    refuse_unknown("diff", options, DiffKeywords)
    chosen = None if mode is None else parse_mode(mode)
    scoring = scoring_of(options)
    before, after = opened(base), opened(run)
    if after.edits and after.exchanges and not after.is_run:
        name = "the second cassette" if isinstance(run, Cassette) else run
        raise ReplayError(
            f"{name} is a mutant that no agent has met. Replay it first: `replay run MUTANT -o RUN -- CMD`."
        )
    baseline = Baseline(before, settings_of(options))
    refuse_slips(baseline.settings, baseline.trace)
    # A run's noise names the recording's values, and not its own.
    baseline = with_known_noise(baseline) if before.noise.rules else baseline
    return score(judge(baseline, held_against(before, after), in_mode(chosen) if chosen else USUAL), scoring)
