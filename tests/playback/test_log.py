import tracemalloc
from random import Random

from replay.playback.log import ExchangeLog
from replay.traffic.exchange import Exchange
from replay.traffic.http import Request, Response


def bodies(turns):
    rng, messages = Random(0), []
    for turn in range(turns):
        messages.append(b'{"content":"%s"}' % rng.randbytes(2000).hex().encode())
        yield b'{"messages":[{"content":"It is %d."},%s]}' % (turn, b",".join(messages))


def test_a_run_holds_a_long_conversation_far_fewer_times_than_it_was_sent():
    log = ExchangeLog()
    tracemalloc.start()
    try:
        for body in bodies(200):
            log.append(Exchange(Request("POST", "http://a/", body=body), Response(200)))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert held < sum(map(len, bodies(200))) / 2
    assert all(each.request.body == body for each, body in zip(log.exchanges(), bodies(200), strict=True))
