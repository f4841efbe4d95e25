"""The demo's agent as an ASGI service: the `app.py` of the manual. It runs in the demo's folder."""

import asyncio
import json
import os

from agent import URL, work


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
    key = os.environ.get("KEY")
    if key and (b"authorization", f"Bearer {key}".encode()) not in scope["headers"]:
        status, reply = 401, {"error": "wrong key"}
    else:
        status, reply = 200, {"answer": await asyncio.to_thread(work, URL, json.loads(body)["text"])}
    await send(
        {"type": "http.response.start", "status": status, "headers": [(b"content-type", b"application/json")]}
    )
    await send({"type": "http.response.body", "body": json.dumps(reply).encode()})
