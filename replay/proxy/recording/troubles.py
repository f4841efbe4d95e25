"""The mitmproxy addon that notes why traffic did not get through, or was not recorded."""

from mitmproxy import tcp, tls
from mitmproxy.connection import Server
from mitmproxy.proxy.server_hooks import ServerConnectionHookData
from mitmproxy.utils.human import format_address

from replay.model.text import one_line

_MAX_NOTES = 10
_UNVERIFIED = "Certificate verify failed: "


class Troubles:
    def __init__(self) -> None:
        self.notes: list[str] = []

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

    def _note(self, note: str) -> None:
        if note not in self.notes and len(self.notes) < _MAX_NOTES:
            self.notes.append(note)


def _name(server: Server) -> str:
    return format_address(server.address)
