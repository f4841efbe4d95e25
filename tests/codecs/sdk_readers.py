"""Each provider's own SDK, asked once. A reader returns (text, [(name, arguments)], stop word)."""

import json
from functools import cached_property

import anthropic
import boto3
import cohere
import ollama
import openai
from botocore.config import Config
from google import genai

from tests.clients.sdk_loops import read_cohere, read_interaction

MESSAGES = [{"role": "user", "content": "Hi"}]


class Sdks:
    def __init__(self, url):
        self.url = url

    @cached_property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0)

    @cached_property
    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, api_key="unused", max_retries=0)

    @cached_property
    def genai(self):
        options = {"base_url": self.url, "retry_options": {"attempts": 1}}
        return genai.Client(vertexai=False, api_key="unused", http_options=options)

    @cached_property
    def cohere(self):
        return cohere.Client("unused", base_url=self.url, max_retries=0)

    @cached_property
    def ollama(self):
        return ollama.Client(self.url)

    @cached_property
    def bedrock(self):
        session = boto3.Session("unused", "unused", region_name="us-east-1")
        config = Config(retries={"total_max_attempts": 1}, defaults_mode="legacy", proxies={})
        return session.client("bedrock-runtime", endpoint_url=self.url, config=config)

    def chat(self, streamed):
        if streamed:
            with self.openai.chat.completions.stream(model="m", messages=MESSAGES) as stream:
                completion = stream.until_done().current_completion_snapshot
        else:
            completion = self.openai.chat.completions.create(model="m", messages=MESSAGES)
        choice = completion.choices[0]
        calls = [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls or []]
        return choice.message.content or "", calls, choice.finish_reason

    def responses(self, streamed):
        if streamed:
            with self.openai.responses.stream(model="m", input="Hi") as stream:
                events = list(stream)
            response = events[-1].response
            assert events[-1].type == f"response.{response.status}"
            assert [event.sequence_number for event in events] == list(range(len(events)))
            done = [event for event in events if event.type == "response.output_item.done"]
            assert [(e.output_index, e.item.id) for e in done] == list(
                enumerate(i.id for i in response.output)
            )
            # The deltas, the `done` events and the final response each tell the whole story.
            stories = [_output(response.output), _output([event.item for event in done])]
            assert stories[0] == stories[1]
            for step, field in (("delta", "delta"), ("done", "text")):
                kind = f"response.output_text.{step}"
                assert "".join(getattr(e, field) for e in events if e.type == kind) == response.output_text
            finished = [e for e in events if e.type == "response.function_call_arguments.done"]
            assert [(e.name, json.loads(e.arguments)) for e in finished] == stories[0][1]
        else:
            response = self.openai.responses.create(model="m", input="Hi")
        details = response.incomplete_details
        return *_output(response.output), details.reason if details else response.status

    def completions(self, streamed):
        reply = self.openai.completions.create(model="m", prompt="Hi", stream=streamed)
        choices = [chunk.choices[0] for chunk in (reply if streamed else [reply])]
        return "".join(choice.text for choice in choices), [], choices[-1].finish_reason

    def messages(self, streamed):
        asked = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
        if streamed:
            with self.anthropic.messages.stream(**asked) as stream:
                return _message(stream.get_final_message())
        return _message(self.anthropic.messages.create(**asked))

    def gemini(self, streamed):
        models, asked = self.genai.models, {"model": "m", "contents": "Hi"}
        chunks = (
            list(models.generate_content_stream(**asked)) if streamed else [models.generate_content(**asked)]
        )
        parts = [part for chunk in chunks for part in chunk.parts]
        calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
        return "".join(part.text or "" for part in parts), calls, chunks[-1].candidates[0].finish_reason.value

    def interactions(self, streamed):
        reply = self.genai.interactions.create(model="m", input="Hi", stream=streamed)
        _, text, calls, status = read_interaction(reply, streamed)
        return text, [call[1:] for call in calls], status

    def cohere_chat(self, streamed):
        chat = self.cohere.v2.chat_stream if streamed else self.cohere.v2.chat
        text, calls, reason = read_cohere(chat(model="m", messages=MESSAGES), streamed)
        return text, [(name, json.loads(arguments)) for _, name, arguments in calls], reason

    def cohere_v1(self, streamed):
        reply = (self.cohere.chat_stream if streamed else self.cohere.chat)(message="Hi")
        if streamed:
            *events, end = reply
            reply = end.response
            deltas = [e.tool_call_delta for e in events if e.event_type == "tool-calls-chunk"]
            spelled = [
                (each.name, json.loads("".join(d.parameters or "" for d in deltas if d.index == each.index)))
                for each in deltas
                if each.name
            ]
            assert spelled == [(call.name, call.parameters) for call in reply.tool_calls or ()]
            assert "".join(e.text for e in events if e.event_type == "text-generation") == reply.text
            assert end.finish_reason == reply.finish_reason
        return reply.text, [(c.name, c.parameters) for c in reply.tool_calls or ()], reply.finish_reason

    def ollama_chat(self, streamed):
        reply = self.ollama.chat("m", MESSAGES, stream=streamed)
        lines = list(reply) if streamed else [reply]
        calls = [
            (c.function.name, c.function.arguments) for line in lines for c in line.message.tool_calls or []
        ]
        return "".join(line.message.content for line in lines), calls, lines[-1].done_reason

    def ollama_generate(self, streamed):
        reply = self.ollama.generate("m", "Hi", stream=streamed)
        lines = list(reply) if streamed else [reply]
        return "".join(line.response for line in lines), [], lines[-1].done_reason

    def converse(self, streamed):
        asked = {"modelId": "vendor.m-v1:0", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
        if streamed:
            return _converse_events(self.bedrock.converse_stream(**asked)["stream"])
        return _converse_reply(self.bedrock.converse(**asked))

    def invoke_nova(self, streamed):
        chunks = self._invoke("us.amazon.nova-lite-v1:0", {"messages": []}, streamed)
        return _converse_events(chunks) if streamed else _converse_reply(chunks[0])

    def invoke_claude(self, streamed):
        client = self._claude_on_bedrock
        asked = {"model": "anthropic.claude-v1:0", "max_tokens": 9, "messages": MESSAGES}
        if streamed:
            with client.messages.stream(**asked) as stream:
                return _message(stream.get_final_message())
        return _message(client.messages.create(**asked))

    def invoke_chat(self, streamed):
        chunks = self._invoke("openai.gpt-oss-20b-1:0", {"messages": MESSAGES}, streamed)
        choices = [chunk["choices"][0] for chunk in chunks]
        said = [choice["delta" if streamed else "message"] for choice in choices]
        calls = []
        for function in (entry["function"] for part in said for entry in part.get("tool_calls", [])):
            calls += [[function["name"], ""]] if "name" in function else []
            calls[-1][1] += function["arguments"]
        text = "".join(part.get("content") or "" for part in said)
        return (
            text,
            [(name, json.loads(arguments)) for name, arguments in calls],
            choices[-1]["finish_reason"],
        )

    def invoke_llama(self, streamed):
        chunks = self._invoke("meta.llama3-8b-instruct-v1:0", {"prompt": "Hi"}, streamed)
        return "".join(chunk["generation"] for chunk in chunks), [], chunks[-1]["stop_reason"]

    def invoke_titan(self, streamed):
        chunks = self._invoke("amazon.titan-text-express-v1", {"inputText": "Hi"}, streamed)
        results = chunks if streamed else chunks[0]["results"]
        return "".join(result["outputText"] for result in results), [], results[-1]["completionReason"]

    @cached_property
    def _claude_on_bedrock(self):
        keys = {"aws_access_key": "unused", "aws_secret_key": "unused", "aws_region": "us-east-1"}
        return anthropic.AnthropicBedrock(base_url=self.url, max_retries=0, **keys)

    def _invoke(self, model, asked, streamed):
        if not streamed:
            return [json.load(self.bedrock.invoke_model(modelId=model, body=json.dumps(asked))["body"])]
        events = self.bedrock.invoke_model_with_response_stream(modelId=model, body=json.dumps(asked))["body"]
        return [json.loads(event["chunk"]["bytes"]) for event in events]


def _output(items):
    text = "".join(part.text for item in items if item.type == "message" for part in item.content)
    return text, [(item.name, json.loads(item.arguments)) for item in items if item.type == "function_call"]


def _message(message):
    text = "".join(block.text for block in message.content if block.type == "text")
    return text, [(b.name, b.input) for b in message.content if b.type == "tool_use"], message.stop_reason


def _converse_reply(reply):
    blocks = reply["output"]["message"]["content"]
    calls = [(block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks if "toolUse" in block]
    return "".join(block.get("text", "") for block in blocks), calls, reply["stopReason"]


def _converse_events(events):
    text, calls, stop, closed = "", {}, None, []
    for event in events:
        if start := event.get("contentBlockStart"):
            calls[start["contentBlockIndex"]] = [start["start"]["toolUse"]["name"], ""]
        elif (step := event.get("contentBlockDelta")) and "toolUse" in step["delta"]:
            calls[step["contentBlockIndex"]][1] += step["delta"]["toolUse"]["input"]
        elif step:
            text += step["delta"]["text"]
        elif "contentBlockStop" in event:
            closed.append(event["contentBlockStop"]["contentBlockIndex"])
        elif "messageStop" in event:
            stop = event["messageStop"]["stopReason"]
    assert closed == list(range(len(closed)))
    return text, [(name, json.loads(arguments)) for name, arguments in calls.values()], stop
