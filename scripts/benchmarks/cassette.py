"""Size and load time of a streamed conversation, as a cassette and as vcrpy's YAML.

Usage: python scripts/benchmarks/cassette.py [TURNS]

The conversation is made up: seeded draws from the words of Python's own documentation, in OpenAI's
chat format, one event a word. Both files hold the same messages; only the cassette holds timing.
"""

import gc
import json
import re
import sys
import time
from operator import truediv
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import vcr
import yaml
from vcr.persisters.filesystem import FilesystemPersister
from vcr.serializers import yamlserializer

from replay.store.cassettes import load, save
from replay.traffic.cassette import Cassette
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response

QUESTION_WORDS, ANSWER_WORDS, REPEATS = 250, 120, 11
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


def load_with_vcrpy(path):
    return FilesystemPersister.load_cassette(path, yamlserializer)


def our_bodies(cassette):
    for each in cassette.exchanges:
        yield from (each.request.body, each.response.body)


def their_bodies(loaded):
    for request, response in zip(*loaded, strict=True):
        yield from (request.body, response["body"]["string"])


def timed(loader, bodies, path):
    """CPU seconds to load, and to load and then read every body."""
    # Or one side would pay for a collection that the other side's garbage brought on.
    gc.collect()
    start = time.process_time()
    loaded = loader(path)
    # A collection that the loader put off counts against it.
    gc.collect(0)
    loading = time.process_time() - start
    sum(map(len, bodies(loaded)))
    return loading, time.process_time() - start


def main():
    turns = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    exchanges = tuple(conversation(turns))
    with TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "run.cassette"), Path(folder, "run.yaml")
        save(Cassette(exchanges), ours)
        save_with_vcrpy(exchanges, theirs)
        del exchanges
        if list(our_bodies(load(ours))) != list(their_bodies(load_with_vcrpy(theirs))):
            sys.exit("The two files do not hold the same bodies.")
        our_size, their_size = ours.stat().st_size, theirs.stat().st_size
        rounds = [
            (timed(load, our_bodies, ours), timed(load_with_vcrpy, their_bodies, theirs))
            for _ in range(REPEATS)
        ]
    print(f"{turns} turns; vcrpy {vcr.__version__}, libyaml: {yaml.__with_libyaml__}")
    print(f"CPU time, median of {REPEATS} rounds in which the two take turns")
    print(
        f"{'size':20}{our_size / 1e6:6.2f} MB against {their_size / 1e6:6.2f} MB: "
        f"{their_size / our_size:.0f}x smaller (target {SIZE_TARGET}x)"
    )
    for column, name in enumerate(("load", "load and read bodies")):
        our_times, their_times = ([each[side][column] for each in rounds] for side in (0, 1))
        ratios = list(map(truediv, their_times, our_times))
        print(
            f"{name:20}{median(our_times) * 1e3:6.0f} ms against {median(their_times) * 1e3:6.0f} ms: "
            f"{median(ratios):.1f}x faster, {min(ratios):.1f} to {max(ratios):.1f} (target {SPEED_TARGET}x)"
        )


if __name__ == "__main__":
    main()
