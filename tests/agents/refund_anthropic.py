"""The refund agent's model, through the `anthropic` package."""

import json

import anthropic
from refund_tools import SCHEMAS, Answer, Call

TOOLS = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]


class Model:
    # The package's stream helper raises the last two on events that are missing or out of order.
    errors = (anthropic.APIError, RuntimeError, AssertionError)

    def __init__(self, io, url, stream, limits):
        self.io, self.stream = io, stream
        self.client = (anthropic.AsyncAnthropic if io.is_async else anthropic.Anthropic)(
            base_url=url, **limits
        )

    def begin(self, prompt, task):
        self.prompt = prompt
        self.messages = [{"role": "user", "content": task}]

    async def ask(self):
        message = await self._message(
            model="claude-haiku-4-5", max_tokens=1024, system=self.prompt, messages=self.messages, tools=TOOLS
        )
        text = "".join(block.text for block in message.content if block.type == "text")
        calls = [Call(b.id, b.name, json.dumps(b.input)) for b in message.content if b.type == "tool_use"]
        return Answer(text, calls, message.stop_reason == ("tool_use" if calls else "end_turn"))

    def tell(self, answer, results):
        said = [{"type": "text", "text": answer.text}] if answer.text else []
        told = []
        for call, result in zip(answer.calls, results, strict=True):
            said.append(
                {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
            )
            told.append({"type": "tool_result", "tool_use_id": call.id, "content": result})
        self.messages += [{"role": "assistant", "content": said}, {"role": "user", "content": told}]

    async def _message(self, **question):
        if not self.stream:
            return await self.io.result(self.client.messages.create(**question))
        if self.io.is_async:
            async with self.client.messages.stream(**question) as stream:
                return await stream.get_final_message()
        with self.client.messages.stream(**question) as stream:
            return stream.get_final_message()
