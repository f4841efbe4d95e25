"""Answers a question from the kept continuations or else, if the user allows it, from a real model."""

import asyncio
import re
from collections.abc import Mapping
from functools import partial

from replay.errors import ReplayError
from replay.playback.questions import Question, Source
from replay.runner.fallback.account import Account, CapReached
from replay.runner.fallback.options import KEY_VARIABLE, Live, ModelFallback, cost_of
from replay.runner.fallback.outgoing import outgoing
from replay.runner.http_client import NoAnswer, post_in_thread
from replay.settings.schema import Settings
from replay.store.continuations import Continuations
from replay.trace.prices import BYTES_PER_TOKEN, Model
from replay.trace.waits import asked_wait
from replay.traffic.codecs.decoded import Decoded
from replay.traffic.continuation import Continuation
from replay.traffic.conversation import Usage
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response
from replay.traffic.jsonvalue import get_dict, get_text, parse
from replay.traffic.text import one_line

_PAUSES = (0.5, 2.0)
_LONGEST_PAUSE = 20.0
_LOOK_EVERY = 0.05
_ASSUMED_OUTPUT = 4096
_OUTPUT_LIMIT = re.compile(r"max_?(completion_?|output_?)?tokens|num_predict", re.IGNORECASE)
_REJECTED = (400, 413, 422)
# Some providers answer 400 to what is wrong with the account, and not with the request.
_OF_THE_ACCOUNT = re.compile(
    r"api[ _-]?key|credential|credit|billing|quota|token.{0,20}expired", re.IGNORECASE
)


class ProviderTrouble(ReplayError):
    """The real model failed us, which says nothing about the agent."""


class FallbackAnswers:
    def __init__(self, fallback: ModelFallback, env: Mapping[str, str], settings: Settings) -> None:
        self.fallback, self._env, self._settings = fallback, env, settings
        self.notes: dict[str, None] = {}
        """Why questions went unanswered."""
        self._kept = Continuations(fallback.folder)
        self.sources: tuple[Source, ...] = (self._kept.answer,)
        """What a session asks after the recording. `ask` comes after them all."""

    async def ask(self, question: Question) -> Continuation | None:
        """None if the run has to stay undecided."""
        if (real_model := self.fallback.real_model) is None:
            return None
        request = question.request
        if real_model.model and not question.is_rerouted:
            request = question.codec.with_model(request, real_model.model)
        request = outgoing(request, real_model.model_url, self._env.get(KEY_VARIABLE, "").strip())
        self._kept.prepare()
        try:
            return await self._ask_patiently(question, request, real_model)
        except CapReached as cap:
            self.notes[f"The cap {cap} was reached, so runs that needed more stay needs_model."] = None
            return None

    async def _ask_patiently(
        self, question: Question, request: Request, real_model: Live
    ) -> Continuation | None:
        host = one_line(request.address.netloc.rpartition("@")[2])
        for pause in (*_PAUSES, None):
            try:
                answer = await self._ask_once(question, request, real_model)
            except NoAnswer as why:
                trouble = f"gave no answer ({one_line(str(why))})"
            else:
                if isinstance(answer, Continuation):
                    return answer
                status, words = answer.status, _words_of(question.redacted(answer))
                if status in _REJECTED and not _OF_THE_ACCOUNT.search(words):
                    self.notes[f"{host} rejected a request, so its run stays needs_model: {words}"] = None
                    return None
                trouble = f"{'gave no whole answer' if status < 300 else f'answered {status}'} ({words})"
                is_lasting = 300 <= status < 500 and status not in (408, 409, 429)
                pause = None if is_lasting or pause is None else max(pause, asked_wait(answer) or 0)
            if pause is None or pause > _LONGEST_PAUSE:
                break
            await asyncio.sleep(pause)
        raise ProviderTrouble(
            f"the live model at {host} {trouble}. That says nothing about the agent. "
            "Check the address, the key and the provider's limits; the answers so far are kept."
            + f" A key for --model-url goes in {KEY_VARIABLE}."
            * bool(real_model.model_url)
        )

    async def _ask_once(
        self, question: Question, request: Request, real_model: Live
    ) -> Continuation | Response:
        """The response itself if it is no answer."""
        account, model = Account(self.fallback.account, real_model), question.codec.prompt(request).model
        cost = partial(cost_of, real_model, self._settings, Model(model, request.url))
        # No token is shorter than a byte.
        used = Usage(len(request.body), _output_limit(request))
        name = f"{self.fallback.folder} {question.key} {question.sample}"
        while True:
            if known := self._kept.answer(question):
                return known
            if call := account.reserve(name, used.input_tokens + used.output_tokens, cost(used)):
                break
            await asyncio.sleep(_LOOK_EVERY)
        if known := self._kept.answer(question):
            account.cancel(call)
            return known
        try:
            response = await post_in_thread(request, self._env)
            answer = Decoded(Exchange(request, response), question.codec)
            if response.status >= 300:
                used = Usage()
            elif answer.succeeded and answer.answer and answer.answer.locations:
                used = _usage_of(answer)
                return self._kept.add(question.key, question.sample, question.continuation(response, model))
            return response
        except NoAnswer as why:
            used = used if why.was_sent else Usage()
            raise
        finally:
            account.settle(call, used.input_tokens + used.output_tokens, cost(used))


def _output_limit(request: Request) -> int:
    body = get_dict(request.json())
    fields = [field for each in (body, *body.values()) for field in get_dict(each).items()]
    limits = [n for name, n in fields if _OUTPUT_LIMIT.fullmatch(name) and type(n) is int and n > 0]
    answers = max([1, *(n for name, n in fields if name in ("n", "candidateCount") and type(n) is int)])
    return min(answers * max(limits, default=_ASSUMED_OUTPUT), 10**12)


def _usage_of(answer: Decoded) -> Usage:
    """A stream need not say what it used. It is then reckoned from its size, on the high side."""
    turn, per_token = answer.turn, BYTES_PER_TOKEN - 1
    said = len(turn.text.encode("utf-8", "replace")) + sum(len(str(call)) for call in turn.calls)
    return Usage(
        min(turn.usage.input_tokens, 10**12) or len(answer.request.body) // per_token + 1,
        min(turn.usage.output_tokens, 10**12) or said // per_token + 1,
    )


def _words_of(failure: Decoded) -> str:
    if 300 <= failure.response.status < 400:
        return "a redirect, which is never followed"
    text = failure.response.body.decode("utf-8", "replace")
    said = failure.turn.error or get_text(parse(text), "error", "message")
    return one_line(said or text, 200) or "with an empty body"
