"""What the agent gets in the place of a stand-in, so that it can do what it did in the recording.

Nothing here is logged: the run keeps the response as it was recorded.
"""

from dataclasses import replace

from replay.cassette.redact.jwts import reissued
from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.cassette.redact.redactor import Redactor
from replay.cassette.redact.spans import to_bytes
from replay.playback.baseline import Baseline
from replay.playback.canonical import Form
from replay.playback.refit import with_run_ids
from replay.trace.steps import Step
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.exchange import Served
from replay.traffic.http import Headers, Request, Response


def restored(
    baseline: Baseline,
    redactor: Redactor,
    sent: Request,
    asked: Step,
    response: Response,
    served: Served,
    now: float,
) -> Response:
    if served.source is None or not response.accepted:
        return response
    step = baseline.trace.step(served.source)
    if not asked.decoded.is_model:
        has_tokens = any(PLACEHOLDER.match(value.text) for value in baseline.gives[step.number])
        then = baseline.cassette.created + step.decoded.exchange.ended
        return _with_fresh_jwts(response, then, now) if has_tokens and baseline.cassette.created else response
    if secrets := _repeated_secrets(baseline, redactor, sent, asked, step):
        decoded = Decoded(replace(asked.decoded.exchange, response=response), asked.decoded.codec)
        return with_run_ids(decoded, secrets) if decoded.answer else response
    return response


def _repeated_secrets(
    baseline: Baseline, redactor: Redactor, sent: Request, asked: Step, step: Step
) -> dict[str, str]:
    """The model may repeat a secret of its prompt, say to edit the file that holds it.

    Only what this very request held goes back, so no client of a shared server gets another's.
    """
    if not (originals := redactor.originals()):
        return {}
    secrets = {new: old for new, old in originals.items() if not PLACEHOLDER.match(new)}
    said = {value.text for value in baseline.gives[step.number]} - baseline.origins.issuers.keys()
    if any(map(PLACEHOLDER.match, said)):
        forms = baseline.forms[step.number], baseline.form_of(asked)
        for old, new in zip(*(_placeholders(form.question) for form in forms), strict=False):
            if old in said and new in originals:
                secrets.setdefault(old, originals[new])
    # As it stands in the request, it needs no escapes in the answer.
    return {new: old for new, old in secrets.items() if _is_plain(old) and to_bytes(old) in sent.body}


def _placeholders(form: Form | None) -> list[str]:
    return [value.text for value in form.values if PLACEHOLDER.match(value.text)] if form else []


def _is_plain(secret: str) -> bool:
    return secret.isprintable() and '"' not in secret and "\\" not in secret


def _with_fresh_jwts(response: Response, then: float, now: float) -> Response:
    headers = Headers.of(
        (name, reissued(value.encode(), then, now).decode() if value.isascii() else value)
        for name, value in response.headers
    )
    body = reissued(response.body, then, now)
    return replace(response if body == response.body else response.with_body(body), headers=headers)
