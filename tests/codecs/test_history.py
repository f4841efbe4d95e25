import json
from operator import is_
from random import Random

import pytest

from replay.traffic.codecs.registry import codec_for
from replay.traffic.http import Request

PATHS = {
    "/v1/chat/completions": "messages",
    "/v1/messages": "messages",
    "/v1/responses": "input",
    "/api/chat": "messages",
    "/v1beta/models/m:generateContent": "contents",
    "/model/m/converse": "messages",
}


def message(rng):
    text = rng.choice(['é😀 "},{', "]", "plain"]) + "x" * rng.randrange(900)
    blocks = [{"type": "text", "text": text}] * rng.randrange(3)
    said = {"role": rng.choice(["user", "assistant", "tool"]), "content": blocks, "parts": blocks}
    return rng.choice([said, said, said, 1, 12, None, {}])


def posted(path, messages, **style):
    asked = {"model": "m", "system": "Be brief.", PATHS[path]: messages, "max_tokens": len(messages)}
    return Request("POST", f"http://a{path}", body=json.dumps(asked, **style).encode())


@pytest.mark.parametrize("path", PATHS)
def test_a_request_reads_the_same_whatever_was_read_before_it(path):
    rng, messages = Random(path), []
    codec = codec_for(posted(path, []))
    for _ in range(120):
        messages = messages[: len(messages) - rng.choice([0, 0, 0, 1, 5])][-40:]
        messages += [message(rng) for _ in range(rng.randrange(5))]
        body = posted(path, messages, ensure_ascii=False, indent=rng.choice([None] * 9 + [1])).body
        again = f',"{PATHS[path]}":[{{"role":"user","content":"x"}}]}}'.encode()
        body = rng.choice(
            [body] * 8 + [body[:-3], body + b"x", body[:-1] + again, body[:-1] + b',"a":"\xff"}']
        )
        request = Request("POST", f"http://a{path}", body=body)

        assert codec.prompt(request) == codec.prompt.__wrapped__(codec, request)


def test_the_messages_that_a_request_repeats_are_not_read_again():
    path = "/v1/chat/completions"
    messages = [{"role": "user", "content": f"{number} " * 200} for number in range(30)]
    codec = codec_for(posted(path, []))

    earlier, later = (codec.prompt(posted(path, messages[:count])).items for count in (28, 30))

    assert sum(map(is_, earlier, later)) == 27
