"""The user's message in other words, from a model. They are kept like any continuation."""

import re

from replay.cassette.redact.redactor import Redactor
from replay.errors import ReplayError
from replay.playback.baseline import Baseline
from replay.playback.questions import Question, key_of
from replay.runner.fallback.answers import FallbackAnswers
from replay.runner.replaying import Agent
from replay.store.continuations import Continuations
from replay.traffic.codecs.openai_chat import OpenAIChat
from replay.traffic.http import Headers, Request
from replay.traffic.jsonvalue import dump

_STYLES = ("formally", "casually", "in fewer words", "at greater length", "as a question")
_INSTRUCTION = (
    "Rewrite the user's message {}. Keep its meaning, and every name, id and figure. "
    "Do not answer it. Reply with the new message alone."
)
_FIGURE = re.compile(r"[\w-]*\d[\w-]*")
_MOST_TOKENS = 1024


async def paraphrases(name: str, baseline: Baseline, agent: Agent) -> list[str]:
    """One for each style. Any that loses an id or a figure has changed the task, and is dropped."""
    first = next((step.decoded.prompt() for step in baseline.trace.model_steps), None)
    said = [item.value for item in first.items if (item.role, item.kind) == ("user", "text")] if first else []
    if not first or not said:
        raise ReplayError(f"{name} holds no message from a user, so there is nothing to paraphrase.")
    message, real_model = said[-1], agent.fallback.real_model
    answers = FallbackAnswers(agent.fallback, agent.env, baseline.settings)
    texts = []
    for style in _STYLES:
        messages = [
            {"role": "system", "content": _INSTRUCTION.format(style)},
            {"role": "user", "content": message},
        ]
        body = dump({"model": first.model, "messages": messages, "max_tokens": _MOST_TOKENS}).encode()
        request = Request(
            "POST", "/v1/chat/completions", Headers.of([("content-type", "application/json")]), body
        )
        question = Question(0, key_of(messages), OpenAIChat(), request, Redactor(agent.env))
        answer = Continuations(agent.fallback.folder).answer(question)
        # The agent is not running, so only the user can name a host.
        if answer is None and real_model and real_model.model_url:
            answer = await answers.ask(question)
        texts += [question.answered_by(answer).turn.text.strip()] if answer else []
    figures = set(_FIGURE.findall(message))
    kept = [
        text
        for text in dict.fromkeys(texts)
        if text not in ("", message) and figures <= set(_FIGURE.findall(text))
    ]
    if not kept:
        why = "Each one changed an id or a figure." if texts else "A model needs --live and --model-url."
        why = next(iter(answers.notes), why)
        raise ReplayError(f"there is no paraphrase for {name}. {why} Give your own with --paraphrases FILE.")
    return kept
