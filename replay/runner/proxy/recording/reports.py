"""The mitmproxy addon to which `replay.tool` and `replay mcp` report the calls that are not HTTP.

A call is first POSTed as it will be at replay, and gets a ticket. A second POST, to the ticket, brings
the response to record for it. Neither leaves the proxy.
"""

from mitmproxy import http
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from replay.runner.proxy.recording.addon import Recorder
from replay.traffic.http import Ending

_RESERVED = ".replay.invalid"
_REPORT_HOST = f"report{_RESERVED}"
_ENDINGS = {ending.value: ending for ending in Ending}


def is_reserved(host: str) -> bool:
    return host.endswith(_RESERVED)


class Reports:
    """Goes after the recorder."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if not is_reserved(request.host) or request.stream:
            return
        # Set first: were this hook to fail, mitmproxy would send the request on.
        flow.response = http.Response.make(400)
        ticket = self._recorder.hold(flow)
        if request.host != _REPORT_HOST:
            flow.response = http.Response.make(202, ticket)
            return
        self._recorder.forget(ticket)
        status, body = request.headers.get("replay-status", ""), request.raw_content or b""
        if not status.isdecimal():
            return
        headers = {"content-type": request.headers.get("replay-type", "application/json")} if body else {}
        answer = http.Response.make(int(status), body, dict(headers)) if int(status) else None
        ending = _ENDINGS.get(request.headers.get("replay-ending", ""), Ending.COMPLETE)
        self._recorder.settle(request.path[1:], answer, ending)
        flow.response = http.Response.make(204)

    def server_connect(self, data: ServerConnectionHookData) -> None:
        if data.server.address and is_reserved(data.server.address[0]):
            data.server.error = "reserved by Replay"
