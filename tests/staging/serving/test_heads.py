from random import Random

import h11

from replay.runner.proxy.server.heads import head_of, ordinary_head

LINES = [b"POST /a?b=c HTTP/1.1", b"GET http://h/ HTTP/1.1", b"GET / HTTP/1.0", b"get /a b HTTP/1.1"]
LINES += [b"CONNECT h:443 HTTP/1.1"]
FIELDS = [
    *(b"Host: h", b"host:h ", b"Accept-Encoding: gzip", b"Connection: Close", b"X-Empty:", b"X-A:  b  c "),
    *(b"Content-Length: 3", b"content-length: 03", b"Content-Length: +3", b"Content-Length: 3, 3"),
    *(b"Transfer-Encoding: chunked", b" folded", b"Bad Name: x", b"X-B: \xc3\xa9", b"X-C: a\nX-D: b"),
    *(
        b"Replay-Run: a",
        b"replay-run: b:c",
        b"Replay-Run: d e ",
        b"Replay-Run: \xc3\xa9",
        b"X-E: \nReplay-Run: f",
    ),
]


def test_whatever_is_read_as_ordinary_reads_the_same_in_h11():
    rng, ordinary = Random(8), 0
    for _ in range(6000):
        data = b"\r\n".join([rng.choice(LINES), *rng.sample(FIELDS, rng.randint(0, 4))])
        if read := ordinary_head(data):
            parser = h11.Connection(h11.SERVER)
            parser.receive_data(data + b"\r\n\r\n" + b"x" * read[1])
            assert head_of(parser.next_event()) == read[0]
            events = [type(parser.next_event()) for _ in range(1 + bool(read[1]))]
            assert (events[-1], parser.trailing_data[0]) == (h11.EndOfMessage, b"")
            ordinary += 1
    assert ordinary > 50
