"""Talks on a WebSocket with the real `websockets` client. WORD changes what it says."""

import json
import os
import sys
import uuid

from websockets.sync.client import connect

with connect(sys.argv[1]) as socket:
    print(socket.recv())
    ticket = str(uuid.uuid4())
    socket.send(json.dumps({"ticket": ticket, "word": os.environ.get("WORD", "refund")}))
    print(json.loads(socket.recv())["ticket"] == ticket)
    assert socket.ping().wait(10)
    try:
        print("early:", socket.recv(timeout=0.05))
    except TimeoutError:
        socket.send([b"\x00\xff", b"\x01" * 70_000])
    print([len(message) for message in socket])
    print(socket.close_code, socket.close_reason)
