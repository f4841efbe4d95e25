"""The mitmproxy addon that keeps a response's last bytes from the agent until the exchange is in the file.

Otherwise a killed proxy could lose an exchange that the agent has already acted on. It also shows the sink
each request at once, or a killed proxy could leave a secret that the request gave away.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait

from mitmproxy import http
from mitmproxy.net.http.http1 import expected_http_body_size

from replay.runner.proxy.recording.addon import Recorder
from replay.runner.proxy.recording.capture import headers_of
from replay.runner.proxy.recording.sink import CassetteSink
from replay.traffic.http import Request

# A slow disk or a huge body must not make the agent time out.
_LONGEST_WAIT_SECONDS = 1.0


class Holding:
    """`end` takes an exchange that is whole. `written` gives a future for when the file has caught up."""

    def __init__(self, end: Callable[[http.HTTPFlow], None], written: Callable[[], Future[None]]) -> None:
        self._end, self._written = end, written

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response is None or not callable(capture := flow.response.stream):
            return
        left = expected_http_body_size(flow.request, flow.response)
        if left is None or left < 0:
            return
        if left == 0:
            # The head is all of it, and unless it is streamed it waits for the `response` hook.
            flow.response.stream = False
            return
        remaining: int = left

        def pass_on(data: bytes) -> list[bytes]:
            # With a length, the agent is done at the last byte, and no hook runs before that is sent.
            nonlocal remaining
            capture(data)
            remaining -= len(data)
            if data and not remaining:
                self._end(flow)
                wait([self._written()], _LONGEST_WAIT_SECONDS)
            return [data] if data else []

        flow.response.stream = pass_on

    async def response(self, flow: http.HTTPFlow) -> None:
        await asyncio.wait([asyncio.wrap_future(self._written())], timeout=_LONGEST_WAIT_SECONDS)


class Durable(Holding):
    """Goes after the recorder."""

    def __init__(self, recorder: Recorder, sink: Callable[[], CassetteSink]) -> None:
        super().__init__(recorder.response, lambda: sink().written())
        self._sink = sink

    def request(self, flow: http.HTTPFlow) -> None:
        sent = flow.request
        self._sink().notice(Request(sent.method, sent.url, headers_of(sent), sent.raw_content or b""))
