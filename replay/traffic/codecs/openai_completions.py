"""OpenAI's legacy completions, which vLLM, llama.cpp and others serve too. They have no tool calls."""

from collections.abc import Iterator
from dataclasses import replace

from replay.traffic.codecs.content import content_items, options
from replay.traffic.codecs.fragments import first_choice
from replay.traffic.codecs.location import Kind, Location
from replay.traffic.codecs.openai_chat import OpenAIChat
from replay.traffic.codecs.openai_chat_locations import DONE, chat_locations
from replay.traffic.conversation import Item, Prompt, ToolCall
from replay.traffic.http import Request
from replay.traffic.jsonvalue import Json, get, get_list, get_text
from replay.traffic.wire.body import Body
from replay.traffic.wire.framing import WHOLE, Frame
from replay.traffic.wire.sse import SSE


class OpenAICompletions(OpenAIChat):
    protocol = "openai.completions"

    def claims(self, request: Request) -> bool:
        path = request.path.rstrip("/")
        # Mistral's fill-in-the-middle takes a prompt, and answers as a chat.
        if request.method != "POST" or not path.endswith("/completions") or path.endswith("/fim/completions"):
            return False
        # Task and course services have /completions too, and a POST to those is an effect.
        is_api = b'"model"' in request.body or path.endswith("/v1/completions") or "/deployments/" in path
        return is_api and b'"prompt"' in request.body

    def prompt(self, request: Request) -> Prompt:
        asked = request.json()
        items = (*_prompts(get(asked, "prompt")), *content_items("user", get(asked, "suffix"), ("suffix",)))
        return replace(super().prompt(request), items=items, options=options(asked, "prompt", "suffix"))

    def locate(self, body: Body) -> list[Location]:
        choices = ((frame, first_choice(value)) for frame, value in body.values())
        texts = [Location(Kind.TEXT, frame, (*at, "text")) for frame, at in choices if at]
        said = [place for place in texts if get_text(body.get(place.frame, place.path))]
        return sorted([*said, *chat_locations(body)], key=lambda place: place.frame)

    def blank(self, request: Request) -> Body:
        prompt = self.prompt(request)
        head = {"id": "cmpl-replay", "object": "text_completion", "created": 0, "model": prompt.model}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        whole = {**head, "choices": [_choice("", "stop")], "usage": usage}
        if not prompt.streamed:
            return Body(WHOLE, (WHOLE.frame(whole),))
        return Body(SSE, (SSE.frame(whole), Frame(SSE.wrap(DONE, "", None), DONE)))

    def add_text(self, body: Body, text: str) -> Body:
        choices = [(frame, at) for frame, value in body.values() if (at := first_choice(value))]
        if not choices:
            return body
        frame, at = choices[-1]
        said = get_text(body.get(frame), *at, "text")
        if said or not body.streamed or not body.get(frame, (*at, "finish_reason")):
            return body.with_value(frame, (*at, "text"), said + text)
        head = {key: value for key, value in body.get(frame).items() if key != "usage"}
        return body.insert(frame, [body.framing.frame({**head, "choices": [_choice(text, None)]})])

    def add_call(self, body: Body, call: ToolCall) -> Body:
        return body


def _choice(text: str, reason: str | None) -> Json:
    return {"index": 0, "text": text, "logprobs": None, "finish_reason": reason}


def _prompts(prompt: Json) -> Iterator[Item]:
    """One text, several, or tokens."""
    texts = get_list(prompt)
    if isinstance(prompt, str):
        yield from content_items("user", prompt, ("prompt",))
    elif texts and all(isinstance(text, str) for text in texts):
        yield from (Item("user", "text", text, ("prompt", index)) for index, text in enumerate(texts))
    elif prompt:
        yield Item("user", "other", prompt, ("prompt",))
