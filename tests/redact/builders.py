"""Small real exchanges, and made-up secrets that are put together so that no scanner flags them."""

import json
import re
from itertools import pairwise

from replay.cassette.redact.redactor import Redactor
from replay.traffic.exchange import Exchange
from replay.traffic.http import Chunk, Headers, Request, Response

CANARY = "Can4ry" + "9fQ2xLm7Zp"
NOISE = "aB3dE5gH7jK9mN1pQ2rS4tU6vW8xY0zC" * 3
OPENAI_KEY = "sk-" + "proj-" + NOISE[:40]
CHAT = "https://api.openai.com/v1/chat/completions"


def post(body="", url="https://tools.example/x", **headers):
    fields = Headers.of((name.replace("_", "-"), value) for name, value in headers.items())
    return Request("POST", url, fields, body if isinstance(body, bytes) else body.encode())


def answered(request, *pieces, **headers):
    chunks = tuple(Chunk(piece, at=index / 10) for index, piece in enumerate(pieces))
    return Exchange(request, Response(200, post(**headers).headers, chunks))


def cut(text, rng, cuts):
    points = sorted(rng.sample(range(1, len(text)), min(cuts, len(text) - 1)))
    return [text[start:end] for start, end in pairwise([0, *points, len(text)])]


def sse(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def alike(text):
    """With the placeholders that depend on their values written as the first numbered one."""
    return re.sub(r"REDACTED-(?:value|token)-[0-9]+", "REDACTED-1", text)


def clean(text, environment=None, salt=""):
    return Redactor(environment, salt).request(post(text)).body.decode()
