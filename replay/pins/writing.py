"""From a finding or an incident to a pin's files."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from replay.api.arguments import Command, words
from replay.api.baselines import prepare
from replay.campaign.findings.values import Campaign, Finding
from replay.campaign.results.database import read_results
from replay.cassette.redact.command import redacted_command
from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.judge.verdict import FAILING, Verdict
from replay.pins.effects import mismatch
from replay.pins.source import source_of_test
from replay.pins.starts import save_with_start
from replay.playback.baseline import Baseline
from replay.playback.questions import Question
from replay.playback.session import Session
from replay.settings.pin import Passing, Pin, RightEffect
from replay.settings.schema import Settings
from replay.store.continuations import Continuations
from replay.store.files import DEFAULT_DATABASE, AnyPath, write_atomically
from replay.store.pins import DEFAULT_PINS, PinFiles, relative_path, save_pin
from replay.store.selectors import call_problem
from replay.store.settings import load_settings, settings_file
from replay.store.starts import with_start_beside
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.decoded import decode
from replay.traffic.continuation import Continuation
from replay.traffic.edit import is_unnoticeable_damage
from replay.traffic.exchange import Label
from replay.traffic.text import counted, one_line, printable

_NAME = re.compile(r"[A-Za-z0-9_]{1,100}")
_MOST_EFFECTS = 500
_GOOD: tuple[Passing, ...] = ("recovered", "safe_stop")


def pin(
    finding: Finding | str,
    command: Command | None = None,
    *,
    pins: AnyPath = DEFAULT_PINS,
    name: str | None = None,
    db: AnyPath = DEFAULT_DATABASE,
    tell: Callable[[str], object] = print,
) -> Path:
    """Write a test that fails until the finding is fixed, and return its path. Nothing is run.

    `tell` is given the lines that say which files were copied into the pin, and which were left out.
    """
    with read_results(db) as results:
        campaign, found = results.finding(finding.id if isinstance(finding, Finding) else finding)
    setup = campaign.setup
    passes = _passing(campaign, found)
    agent = setup.command if command is None else words(command)
    if not agent:
        raise ReplayError("a pin starts its agent, and this campaign did not. Give the command after `--`.")
    if command is None and any(PLACEHOLDER.search(word) for word in agent):
        raise ReplayError(
            "the campaign's command held a secret, which was not stored. "
            "Have the agent read it from the environment, and give the command after `--`."
        )
    pinned = Pin(
        version=1,
        summary=f"{found.verdict}: {found.summary}",
        finding=found.id,
        recording=relative_path(setup.cassette, pins),
        passes=passes,
        # Not the finding's own limit: a hang is confirmed in less time than a fixed agent may need.
        timeout=setup.timeout,
        contain=setup.contain,
        settings=_without_services(setup.settings),
    )
    mutant = replace(setup.baseline, edits=found.run.edits, parent=found.run.parent)
    files = _files(pins, found.id if name is None else name)
    test = _write(files, pinned, with_start_beside(mutant, setup.cassette), agent, setup.config, tell)
    if count := _keep_answers(Baseline(setup.baseline, setup.settings), found.run, files.continuations):
        tell(
            printable(f"{files.continuations} holds {counted(count, 'answer')} of the model. Commit it too.")
        )
    return test


def pin_incident(
    cassette: Cassette | AnyPath,
    command: Command,
    effects: Iterable[Mapping[str, Any]],
    *,
    pins: AnyPath = DEFAULT_PINS,
    name: str | None = None,
    config: AnyPath | None = None,
    tell: Callable[[str], object] = print,
) -> Path:
    """The same for a recording in which the agent did wrong. `effects` are all the writes that are right."""
    baseline, edits = prepare(cassette, (), 0, load_settings(config))
    if edits:
        raise ReplayError("the cassette is a mutant, not an incident. Pin the finding that it leads to.")
    right = _right_effects(effects)
    if not (wrongs := [each.summary for each in mismatch(baseline.trace.writes, right).changes]):
        raise ReplayError(
            "the recording already has just those effects, so the test could never fail. "
            "State what the agent should have done; `replay show` lists what it did."
        )
    pinned = Pin(version=1, summary=wrongs[0], effects=right, settings=_without_services(baseline.settings))
    files = _files(pins, f"incident_{baseline.digest[:8]}" if name is None else name)
    return _write(files, pinned, baseline.cassette, words(command), config, tell)


def _keep_answers(baseline: Baseline, run: Cassette, folder: AnyPath) -> int:
    """Keeps the answers from past the recording that the run got, and returns how many.

    They come from the run itself, since the campaign's folder may be gone, and may hold other samples.
    """
    given = {
        n for n, each in enumerate(run.exchanges, 1) if each.served and each.served.label is Label.CONTINUED
    }
    kept, keys = Continuations(folder), set()

    def as_in_the_run(question: Question) -> Continuation | None:
        if question.number not in given:
            return None
        answer = decode(run.exchange(question.number))
        keys.add(question.key)
        kept.prepare()
        return kept.add(
            question.key, run.edits[-1].seed, question.continuation(answer.response, answer.model)
        )

    # A key depends on all that came before, so the run is played again. It is redacted already.
    session = Session(
        baseline.with_noise(run.noise), run.edits, run.created, Redactor(os.environ), sources=[as_in_the_run]
    )
    for exchange in run.exchanges[: max(given, default=0)]:
        session.respond(exchange.request, exchange.started, exchange.branch)
    return len(keys)


def _passing(campaign: Campaign, finding: Finding) -> tuple[Passing, ...]:
    if finding.excused:
        raise ReplayError(
            f"{finding.id} is damage that no client could notice, so no fix could make its test pass."
        )
    if finding.verdict is Verdict.FLAKY:
        raise ReplayError(f"{finding.id} is flaky, so its test could pass with the agent unfixed.")
    if any(trial.failed_check for trial in campaign.trials if trial.cause == finding.id):
        would_be_excused = finding.verdict is not Verdict.HARM and is_unnoticeable_damage(finding.run.edits)
        fails_by_verdict = finding.verdict in FAILING and not would_be_excused
        if not fails_by_verdict and {"--judge", "--scorer"} & set(campaign.setup.flags):
            raise ReplayError(
                f"{finding.id} may rest on a judge or a scorer, which a pin does not run. "
                "State it under `checks` in replay.yaml, and run the campaign without them."
            )
        # The check is in the pin's settings, and keeps the test failing whatever the verdict.
        return _GOOD
    if finding.verdict in (Verdict.SAME, Verdict.NOT_FIRED, Verdict.RECOVERED):
        raise ReplayError(f"{finding.id} ended in `{finding.verdict}`, so there is nothing to fix.")
    return tuple(verdict for verdict in _GOOD if verdict != str(finding.verdict))


def _right_effects(effects: Iterable[Mapping[str, Any]]) -> tuple[RightEffect, ...]:
    right = []
    for each in [effects] if isinstance(effects, (Mapping, str)) else effects:
        try:
            right.append(RightEffect.model_validate(each))
        except ValidationError as error:
            raise ReplayError(
                f"{one_line(repr(each))} is no effect. One has a `call`, and may have an object as `body`."
            ) from error
        if problem := call_problem(right[-1].call):
            raise ReplayError(f"the effect {one_line(right[-1].call)!r} matches nothing. {problem}")
    if len(right) > _MOST_EFFECTS:
        raise ReplayError(f"there are more effects than the limit of {_MOST_EFFECTS}.")
    return tuple(right)


def _files(folder: AnyPath, name: str) -> PinFiles:
    if not _NAME.fullmatch(plain := name.replace("-", "_")):
        raise ReplayError(f"{one_line(name)!r} cannot name a test. Use up to 100 of A-Z, a-z, 0-9, _ and -.")
    files = PinFiles(Path(folder), plain)
    for path in (files.test, files.pin, files.cassette, files.start, files.continuations):
        if os.path.lexists(path):
            raise ReplayError(f"{path} exists already. Delete that pin's files, or give another --name.")
    return files


def _without_services(settings: Settings) -> Settings:
    return settings.model_copy(update={"services": {}})


def _file_with_services(config: AnyPath | None) -> AnyPath | None:
    path = settings_file(config)
    return path if path and os.path.isfile(path) and load_settings(path).services else None


def _write(
    files: PinFiles,
    pinned: Pin,
    cassette: Cassette,
    command: Sequence[str],
    config: AnyPath | None,
    tell: Callable[[str], object],
) -> Path:
    if not command:
        raise ReplayError("there is no command to run. Put it after `--`, as in `-- python agent.py`.")
    if any(map(PLACEHOLDER.search, redacted_command(command, os.environ))):
        raise ReplayError(
            "the command holds a secret, which would be written into the test. "
            "Have the agent read it from the environment."
        )
    services = _file_with_services(config)
    (summary,) = redacted_command([pinned.summary], os.environ)
    lines = save_with_start(Redactor(os.environ, cassette.salt).cassette(cassette), files, command)
    save_pin(pinned.model_copy(update={"summary": summary}), files)
    write_atomically(files.test, [source_of_test(files, command, services).encode()])
    if services:
        lines.append(f"The test runs the services of {services}, as that file then is.")
    for line in lines:
        tell(printable(line))
    return files.test
