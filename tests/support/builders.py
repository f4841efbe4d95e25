"""Short builders for cassettes, and an in-process client for playing them without any socket."""

import json
import time
from dataclasses import replace

from replay.cassette.redact.redactor import Redactor
from replay.faults.mutation.mutator import Mutator
from replay.judge.table import judge
from replay.playback.baseline import Baseline
from replay.playback.questions import AnswerChoice, Use
from replay.playback.session import Session
from replay.settings.schema import Settings
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.decoded import decode
from replay.traffic.codecs.registry import codec_for
from replay.traffic.conversation import ToolCall, Turn, Usage
from replay.traffic.exchange import Exchange
from replay.traffic.http import Headers, Request, Response

SHOP = "https://shop.example"
CHAT = "https://api.openai.com/v1/chat/completions"
RECORDED_AT = 1_700_000_000.0


def request(line, body=None, **headers):
    """`request("POST /refunds", {...}, idempotency_key="k")`"""
    method, url = line.split()
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    fields = Headers.of((name.replace("_", "-"), value) for name, value in headers.items())
    return Request(method, SHOP + url if url.startswith("/") else url, fields, data)


def tool(line, body=None, result=None, status=200, **headers):
    response = Response.of_json(status, {"ok": True} if result is None else result)
    return Exchange(request(line, body, **headers), response)


def user(text):
    return {"role": "user", "content": text}


def called(*calls):
    entries = [
        {
            "id": each.id,
            "type": "function",
            "function": {"name": each.name, "arguments": json.dumps(each.arguments)},
        }
        for each in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": entries}


def answered(call, result):
    content = result if isinstance(result, str) else json.dumps(result)
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def call(name, id="call_1", **arguments):
    return ToolCall(name, arguments, id)


def question(*messages, model="gpt-4o-mini", stream=True, **more):
    return request(f"POST {CHAT}", {"model": model, "stream": stream, "messages": messages, **more})


def model(asked, text="", *calls):
    return Exchange(asked, compose(codec_for(asked), asked, Turn(text, calls, usage=Usage(100, 10))))


def recording(*exchanges, stdout="", **outcome):
    timed = tuple(replace(exchange, started=float(index)) for index, exchange in enumerate(exchanges))
    ending = Outcome(outcome.pop("exit_code", 0), stdout.encode(), **outcome)
    return Cassette(timed, ending, created=RECORDED_AT)


class Play:
    """Stands where the agent would: `send` requests, then `end` the run and get its Result."""

    def __init__(self, cassette, *faults, at=None, stand_in=True, **settings):
        self.baseline = Baseline(cassette, Settings.model_validate(settings))
        edits = Mutator(self.baseline.trace).edits(faults)
        choice = AnswerChoice(stand_in=Use.AFTER_FAULT if stand_in else Use.NEVER)
        self.session = Session(self.baseline, edits, at or time.time(), Redactor(), choice)
        self.now = 0.0
        self.stopped = None

    def send(self, asked, after=0.01):
        self.now += after
        reply = self.session.respond(asked, self.now)
        self.stopped = self.stopped or reply.stop
        return decode(replace(self.session.cassette(None).exchange(reply.number), response=reply.response))

    def send_all(self, *exchanges):
        for exchange in exchanges or self.baseline.cassette.exchanges:
            self.send(exchange.request)
        return self

    def end(self, stdout=None, stderr="", exit_code=0, **more):
        printed = self.baseline.cassette.outcome.stdout if stdout is None else stdout.encode()
        outcome = Outcome(exit_code, printed, stderr.encode(), **{"stopped": self.stopped, **more})
        return judge(self.baseline, self.session.cassette(outcome))
