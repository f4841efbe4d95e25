"""The mitmproxy addon that notes why traffic did not get through, or was not recorded."""

import re
from collections.abc import Callable

from mitmproxy import http, tcp, tls
from mitmproxy.connection import Server
from mitmproxy.proxy.server_hooks import ServerConnectionHookData
from mitmproxy.utils.human import format_address
from wsproto.frame_protocol import CloseReason

from replay.runner.proxy.recording.capture import host_and_port
from replay.traffic.text import one_line

_HTTP2_PREFACE = ("PRI", "*")
_UNVERIFIED = "Certificate verify failed: "
_REFUSED_TUNNEL = re.compile(r"Upstream proxy (\S+) refused HTTP CONNECT request: (\d+)")
# The rest of these errors quotes traffic that has not been redacted.
_UNREADABLE = ("Cannot parse HTTP response", "unexpected server response")


class Troubles:
    """Goes before any addon that hangs up, since that wipes out the flow's error."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def error(self, flow: http.HTTPFlow) -> None:
        name, error = host_and_port(flow.request), flow.error.msg if flow.error else ""
        if (flow.request.method, flow.request.path) == _HTTP2_PREFACE:
            self._note(f"The agent spoke HTTP/2 to {name}, as gRPC does, and Replay takes only HTTP/1.1.")
        elif refused := _REFUSED_TUNNEL.search(error):
            self._note(
                f"The proxy {refused[1]} refused a tunnel to {name} with status {refused[2]}. "
                "Check the address and the login in your proxy variables."
            )
        elif error.startswith(_UNREADABLE):
            self._note(f"{name} sent a response that mitmproxy cannot read, so the agent got none.")

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        socket = flow.websocket
        if socket and not socket.closed_by_client and socket.close_code == CloseReason.ABNORMAL_CLOSURE:
            self._note(
                f"{host_and_port(flow.request)} dropped a WebSocket, "
                "which mitmproxy showed the agent as a normal close."
            )

    def server_connect_error(self, data: ServerConnectionHookData) -> None:
        if data.client.connected:
            self._note(f"Could not connect to {_name(data.server)}: {one_line(data.server.error or '')}.")

    def tls_failed_server(self, data: tls.TlsData) -> None:
        name, error = format_address(getattr(data.conn, "address", None)), data.conn.error
        if error and error.startswith(_UNVERIFIED):
            self._note(
                f"The certificate of {name} failed verification ({error.removeprefix(_UNVERIFIED)}), "
                "so nothing was sent to it. "
                "If a private CA issued it, pass that CA's certificate with --upstream-ca PEM."
            )
        elif data.context.client.connected:
            self._note(f"TLS with {name} failed: {one_line(error or '', 200)}")

    def tls_failed_client(self, data: tls.TlsData) -> None:
        self._note(
            f"The agent broke off TLS with Replay on its way to {_name(data.context.server)}. If it pins "
            "certificates or has its own trust store, make it trust the file that $SSL_CERT_FILE names."
        )

    def tcp_start(self, flow: tcp.TCPFlow) -> None:
        self._note(f"Traffic to {_name(flow.server_conn)} is not HTTP, so it was passed on and not recorded.")


def _name(server: Server) -> str:
    return format_address(server.address)
