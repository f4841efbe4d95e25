"""Agents that are only a list of requests, played without any process."""

from replay.cassette.redact.redactor import Redactor
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice
from replay.playback.recognising import with_known_noise
from replay.playback.session import Session
from replay.settings.schema import Settings
from tests.support.builders import (
    Play,
    answered,
    call,
    called,
    model,
    question,
    recording,
    user,
)


def conversation(results, system="Be brief.", task="Go.", stdout="Done.", as_user=False):
    """A recording in which each result answers one call."""
    messages, exchanges = [{"role": "system", "content": system}, user(task)], []
    for number, result in enumerate(results):
        step = call("shell", f"call_{number}", command=f"step {number}")
        exchanges.append(model(question(*messages), "", step))
        messages += [called(step), user(result) if as_user else answered(step, result)]
    return recording(*exchanges, model(question(*messages), "Done."), stdout=stdout)


def playing(baseline, learning=False, edits=()):
    play = Play(baseline.cassette)
    play.session = Session(
        play.baseline, edits, play.session.created, Redactor(), AnswerChoice(learning=learning)
    )
    return play


def replayed(baseline, agent, learning=False, edits=()):
    play = playing(baseline, learning, edits)
    for exchange in agent.exchanges:
        if not play.stopped:
            play.send(exchange.request)
    return play.end(agent.outcome.stdout.decode())


def known(cassette):
    return with_known_noise(Baseline(cassette, Settings()))
