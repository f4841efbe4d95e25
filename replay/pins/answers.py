"""The answers from past the recording that a pin needs to reach its finding."""

import os

from replay.cassette.redact.redactor import Redactor
from replay.playback.baseline import Baseline
from replay.playback.questions import Question
from replay.playback.session import Session
from replay.store.continuations import Continuations
from replay.store.files import AnyPath
from replay.traffic.cassette import Cassette
from replay.traffic.codecs.decoded import decode
from replay.traffic.continuation import Continuation
from replay.traffic.exchange import Label


def keep_answers(baseline: Baseline, run: Cassette, folder: AnyPath) -> int:
    """Keeps those that the run got, and returns how many.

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
