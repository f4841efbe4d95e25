import pickle
from dataclasses import replace
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from replay.cassette.spans import SpanWriter
from replay.traffic.http import Request
from replay.traffic.rope import Rope


@given(st.lists(st.binary(max_size=5), max_size=8), st.data())
def test_any_part_of_a_rope_is_that_part_of_its_bytes(pieces, data):
    whole = b"".join(pieces)
    start = data.draw(st.integers(0, len(whole)))
    stop = data.draw(st.integers(start, len(whole)))

    assert b"".join(Rope(pieces).between(start, stop)) == whole[start:stop]


def test_a_request_on_a_rope_is_like_any_other():
    plain = Request("POST", "http://a/", body=b"[1,2]")
    roped = replace(plain, body=Rope([b"[1", memoryview(b",2]")]))

    assert roped == plain == pickle.loads(pickle.dumps(roped))
    assert (hash(roped), roped.json(), type(roped.body)) == (hash(plain), [1, 2], bytes)


def test_each_message_of_a_long_conversation_is_stored_once():
    rng, writer, messages, stored = Random(0), SpanWriter(), [], 0
    for _ in range(60):
        messages.append(b'{"content":"%s"}' % rng.randbytes(1000).hex().encode())
        spans = writer.spans(b'{"messages":[%s],"model":"m"}' % b",".join(messages))
        stored += sum(len(span) for span in spans if isinstance(span, bytes))

    assert stored < 1.1 * sum(map(len, messages))
