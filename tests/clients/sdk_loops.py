"""The refund agent on each provider's bare SDK, as functions that run inside the test's process.

A loop is a generator: it yields the model's calls as (name, arguments), is sent their results, and returns
the answer.
"""

import json
from functools import cache
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import anthropic
import cohere
import openai
from google import genai

from tests.agents.refund_tools import SCHEMAS

TASK = "Please refund order A-1001."
FUNCTIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
FLAT_TOOLS = [{"type": "function", **each} for each in FUNCTIONS]


def work(loop, url):
    results = None
    try:
        while True:
            results = [_run(url, *call) for call in loop.send(results)]
    except StopIteration as end:
        return end.value


_opener = cache(lambda: build_opener(ProxyHandler({})))


def _run(url, name, arguments):
    path, data = f"/orders/{arguments.get('order_id')}", None
    if name == "issue_refund":
        path, data = "/refunds", json.dumps(arguments).encode()
    try:
        with _opener().open(url + path, data, timeout=20) as reply:
            return reply.read().decode()
    except HTTPError as error:
        with error:
            return json.dumps({"error": f"the shop failed with status {error.code}"})


@cache
def _client(name, url):
    if name == "openai":
        return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    if name == "anthropic":
        return anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0)
    if name == "genai":
        options = {"base_url": url, "retry_options": {"attempts": 1}}
        return genai.Client(vertexai=False, api_key="unused", http_options=options)
    return getattr(cohere, name)(api_key="unused", base_url=url, max_retries=0)


def interactions(url, stream=False):
    asked = {"input": TASK}
    while True:
        got = _client("genai", url).interactions.create(
            model="gemini-2.5-flash", tools=FLAT_TOOLS, stream=stream, **asked
        )
        name, text, calls = read_interaction(got, stream)[:3]
        if not calls:
            return text
        results = yield [call[1:] for call in calls]
        pairs = zip(calls, results, strict=True)
        told = [{"type": "function_result", "call_id": c[0], "name": c[1], "result": r} for c, r in pairs]
        asked = {"input": told, "previous_interaction_id": name}


def read_interaction(got, stream):
    """Its id, its text, its calls as (id, name, arguments), and its status."""
    if not stream:
        calls = [(s.id, s.name, s.arguments) for s in got.steps or () if s.type == "function_call"]
        # `output_text` is only what follows the last call.
        text = "".join(part.text for s in got.steps if s.type == "model_output" for part in s.content)
        assert text.endswith(got.output_text or "")
        return got.id, text, calls, got.status
    text, calls, final = "", {}, None
    for event in got:
        if event.event_type == "step.start" and event.step.type == "function_call":
            calls[event.index] = [event.step.id, event.step.name, ""]
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            calls[event.index][2] += event.delta.arguments
        elif event.event_type == "step.delta" and event.delta.type == "text":
            text += event.delta.text
        elif event.event_type == "interaction.completed":
            final = event.interaction
        elif event.event_type == "error":
            raise RuntimeError(event.error.message)
    return final.id, text, [(*call[:2], json.loads(call[2])) for call in calls.values()], final.status


def cohere_chat(url, stream=False):
    client, messages = _client("ClientV2", url), [{"role": "user", "content": TASK}]
    tools = [{"type": "function", "function": each} for each in FUNCTIONS]
    while True:
        got = (client.chat_stream if stream else client.chat)(
            model="command-a", messages=messages, tools=tools
        )
        text, calls, _ = read_cohere(got, stream)
        if not calls:
            return text
        results = yield [(name, json.loads(arguments)) for _, name, arguments in calls]
        echo = [
            {"id": c[0], "type": "function", "function": {"name": c[1], "arguments": c[2]}} for c in calls
        ]
        messages.append({"role": "assistant", "tool_calls": echo})
        pairs = zip(calls, results, strict=True)
        messages += [{"role": "tool", "tool_call_id": call[0], "content": result} for call, result in pairs]


def read_cohere(got, stream):
    """Its text, its calls as (id, name, the arguments' text), and why it ended."""
    if not stream:
        calls = [(c.id, c.function.name, c.function.arguments) for c in got.message.tool_calls or ()]
        return "".join(block.text for block in got.message.content or ()), calls, got.finish_reason
    text, calls, reason = "", [], None
    for event in got:
        if event.type == "content-delta":
            text += event.delta.message.content.text
        elif event.type == "tool-call-start":
            call = event.delta.message.tool_calls
            calls.append([call.id, call.function.name, call.function.arguments])
        elif event.type == "tool-call-delta":
            calls[event.index][2] += event.delta.message.tool_calls.function.arguments
        elif event.type == "message-end":
            if event.delta.error:
                raise RuntimeError(event.delta.error)
            reason = event.delta.finish_reason
    return text, calls, reason


def cohere_v1(url, stream=False):
    """Sends back the history that the provider gives it, as Cohere's guide to tools does."""
    client, asked = _client("Client", url), {"message": TASK}
    tools = [{"name": name, "description": name} for name in SCHEMAS]
    while True:
        got = (client.chat_stream if stream else client.chat)(model="command-r", tools=tools, **asked)
        got = list(got)[-1].response if stream else got
        if not got.tool_calls:
            return got.text
        results = yield [(call.name, call.parameters) for call in got.tool_calls]
        pairs = zip(got.tool_calls, results, strict=True)
        told = [{"call": call, "outputs": [json.loads(result)]} for call, result in pairs]
        asked = {"message": "", "chat_history": got.chat_history, "tool_results": told}


def anthropic_thread(url):
    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
    thread = _client("anthropic", url).beta.messages.thread(model="claude-x", max_tokens=99, tools=tools)
    content = TASK
    while True:
        got = thread.send({"role": "user", "content": content})
        if not (calls := [block for block in got.content if block.type == "tool_use"]):
            return "".join(block.text for block in got.content)
        results = yield [(call.name, call.input) for call in calls]
        pairs = zip(calls, results, strict=True)
        content = [{"type": "tool_result", "tool_use_id": c.id, "content": result} for c, result in pairs]


def responses(url, background=False, conversation=False):
    client, asked = _client("openai", url), {"input": TASK}
    kept = {"conversation": client.conversations.create().id} if conversation else {}
    while True:
        got = client.responses.create(model="gpt-5", tools=FLAT_TOOLS, background=background, **asked, **kept)
        for _ in range(20):
            if got.status not in ("queued", "in_progress"):
                break
            got = client.responses.retrieve(got.id)
        if not (calls := [item for item in got.output if item.type == "function_call"]):
            return got.output_text
        results = yield [(call.name, json.loads(call.arguments)) for call in calls]
        pairs = zip(calls, results, strict=True)
        asked = {
            "input": [{"type": "function_call_output", "call_id": c.call_id, "output": r} for c, r in pairs]
        }
        asked |= {} if conversation else {"previous_response_id": got.id}
