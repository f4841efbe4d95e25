"""An agent that visits each kind of response once, and prints what it saw as JSON."""

import gzip
import json
import subprocess
import sys
from http.client import HTTPException
from urllib.request import Request, urlopen

from websockets.sync.client import connect

base, closed_port, socket_url, order = sys.argv[1:]
seen = {"stdin": sys.stdin.read()}


def get(path, body=None, timeout=20, **headers):
    return urlopen(Request(base + path, body, headers), timeout=timeout)


def failure(attempt):
    try:
        attempt()
    except (OSError, HTTPException) as error:
        return type(error).__name__


with get("/handshake") as stream:
    first = stream.readline()
    get("/ack").read()
    seen["handshake"] = (first + stream.read()).decode()

for coding in ("gzip", "deflate", "br", "zstd"):
    seen[coding] = get(f"/coded/{coding}").read().hex()
get("/mislabelled").read()
get("/length/gzip", gzip.compress(b"plain words"), **{"Content-Encoding": "gzip"}).read()

with get("/search?q=a&api_key=CANARY123") as found:
    body = gzip.decompress(found.read()).decode()
    seen["search_was_real"] = "CANARY" + "123" in found.headers["link"] and "CANARY" + "123" in body
secret = get("/hint").read().decode().split()[1]
get("/ok/later", Authorization=f"Bearer {secret}").read()
print("using", secret, file=sys.stderr)
get(f"/ok/order/{order}").read()

seen["silent"] = failure(lambda: get("/silent", timeout=0.5))
get("/stall/0").close()
with get("/stall/2") as stream:
    stream.read(22)
for word, last in (("whole", b"data: [DONE]\n"), ("partial", b"\n")):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": word}]}
    with get(f"/v1/chat/completions?{word}", json.dumps(body).encode()) as stream:
        next(line for line in stream if line == last)

seen["drop"] = failure(lambda: get("/drop"))
seen["cut"] = failure(lambda: get("/cut").read())
seen["refused"] = failure(lambda: urlopen(f"http://127.0.0.1:{closed_port}/refused"))

with connect(f"{socket_url}/talk") as talk:
    for message in ("h\u00e9llo", b"\x00\xff"):
        talk.send(message)
        assert talk.recv() == message

subprocess.run(["curl", "-sS", f"{base}/ok/child"], stdout=subprocess.DEVNULL, check=True)
left_open = get("/stall/1")
left_open.readline()
print(json.dumps(seen))
sys.exit(7)
