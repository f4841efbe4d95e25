"""Size and load time of a streamed conversation, as a cassette and as vcrpy's YAML.

Usage: python scripts/bench_cassette.py [TURNS]

The conversation is made up: seeded draws from the words of Python's own documentation, in OpenAI's
chat format, one event a word. Both files hold the same messages; only the cassette holds timing.
"""

import json
import re
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from tempfile import TemporaryDirectory

import vcr
import yaml
from vcr.persisters.filesystem import FilesystemPersister
from vcr.serializers import yamlserializer

from replay.model.cassette import Cassette
from replay.model.exchange import Exchange
from replay.model.http import Chunk, Headers, Request, Response
from replay.store.cassettes import load, save

QUESTION_WORDS, ANSWER_WORDS, REPEATS = 250, 120, 5
SIZE_TARGET, SPEED_TARGET = 100, 10


def conversation(turns):
    rng = Random(0)
    words = re.findall(r"[A-Za-z]+", " ".join(topics.values()))
    messages = [{"role": "system", "content": " ".join(rng.choices(words, k=400))}]
    sent = Headers.of([("content-type", "application/json"), ("authorization", "Bearer REDACTED-1")])
    for turn in range(turns):
        messages.append({"role": "user", "content": " ".join(rng.choices(words, k=QUESTION_WORDS))})
        body = json.dumps({"messages": messages, "model": "gpt-4o", "stream": True}, separators=(",", ":"))
        answer = [f" {word}" for word in rng.choices(words, k=ANSWER_WORDS)]
        messages.append({"role": "assistant", "content": "".join(answer)})
        request = Request("POST", "https://api.openai.com/v1/chat/completions", sent, body.encode())
        yield Exchange(request, stream(answer, rng), started=3.0 * turn)


def stream(answer, rng):
    head = {"id": f"chatcmpl-{rng.randbytes(14).hex()}", "object": "chat.completion.chunk", "model": "gpt-4o"}
    choices = [{"index": 0, "delta": {"content": word}, "finish_reason": None} for word in answer]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    events = [json.dumps({**head, "choices": [choice]}, separators=(",", ":")) for choice in choices]
    chunks, at = [], 0.3
    for event in [*events, "[DONE]"]:
        at += rng.expovariate(60)
        chunks.append(Chunk(f"data: {event}\n\n".encode(), at))
    headers = Headers.of([("content-type", "text/event-stream"), ("x-request-id", rng.randbytes(16).hex())])
    return Response(200, headers, tuple(chunks), at=0.3)


def save_with_vcrpy(exchanges, path):
    requests = [
        vcr.request.Request(
            each.request.method, each.request.url, each.request.body, dict(each.request.headers)
        )
        for each in exchanges
    ]
    responses = [
        {
            "status": {"code": 200, "message": "OK"},
            "headers": {name: [value] for name, value in each.response.headers},
            "body": {"string": each.response.body},
        }
        for each in exchanges
    ]
    FilesystemPersister.save_cassette(path, {"requests": requests, "responses": responses}, yamlserializer)


def fastest(action):
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        action()
        seconds.append(time.process_time() - start)
    return min(seconds)


def main():
    turns = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    exchanges = tuple(conversation(turns))
    with TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "run.cassette"), Path(folder, "run.yaml")
        save(Cassette(exchanges), ours)
        save_with_vcrpy(exchanges, theirs)
        their_requests, _ = FilesystemPersister.load_cassette(theirs, yamlserializer)
        if [each.request.body for each in load(ours).exchanges] != [each.body for each in their_requests]:
            sys.exit("The two files do not hold the same requests.")
        our_size, their_size = ours.stat().st_size, theirs.stat().st_size
        our_time = fastest(lambda: load(ours))
        their_time = fastest(lambda: FilesystemPersister.load_cassette(theirs, yamlserializer))
    print(f"{turns} turns; CPU time, best of {REPEATS}; libyaml: {yaml.__with_libyaml__}")
    print(f"cassette      {our_size / 1e6:8.2f} MB {our_time:8.3f} s")
    print(f"vcrpy {vcr.__version__:7} {their_size / 1e6:8.2f} MB {their_time:8.3f} s")
    print(f"smaller {their_size / our_size:.0f}x (target {SIZE_TARGET}x)")
    print(f"faster  {their_time / our_time:.1f}x (target {SPEED_TARGET}x)")


if __name__ == "__main__":
    main()
