"""The refund agent's model, through the `openai` package."""

import openai
from refund_tools import SCHEMAS, Answer, Call

TOOLS = [{"type": "function", "function": {"name": k, "parameters": v}} for k, v in SCHEMAS.items()]


class Model:
    errors = (openai.APIError,)

    def __init__(self, io, url, stream, limits):
        self.io, self.stream = io, stream
        self.client = (openai.AsyncOpenAI if io.is_async else openai.OpenAI)(base_url=f"{url}/v1", **limits)

    def begin(self, prompt, task):
        self.messages = [{"role": "system", "content": prompt}, {"role": "user", "content": task}]

    async def ask(self):
        text, calls, reason = await (self._streamed() if self.stream else self._whole())
        return Answer(text, calls, reason == ("tool_calls" if calls else "stop"))

    def tell(self, answer, results):
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in answer.calls
        ]
        self.messages.append({"role": "assistant", "content": answer.text or None, "tool_calls": calls})
        for call, result in zip(answer.calls, results, strict=True):
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    async def _create(self, **options):
        create = self.client.chat.completions.create
        return await self.io.result(
            create(model="gpt-4o-mini", messages=self.messages, tools=TOOLS, **options)
        )

    async def _whole(self):
        choice = (await self._create()).choices[0]
        calls = [Call(c.id, c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()]
        return choice.message.content or "", calls, choice.finish_reason

    async def _streamed(self):
        stream = await self._create(stream=True, stream_options={"include_usage": True})
        text, calls, reason = "", {}, None
        for choice in [choice for chunk in await self.io.items(stream) for choice in chunk.choices]:
            text += choice.delta.content or ""
            reason = choice.finish_reason
            for piece in choice.delta.tool_calls or ():
                call = calls.setdefault(piece.index, Call(piece.id, piece.function.name, ""))
                call.arguments += piece.function.arguments or ""
        return text, list(calls.values()), reason
