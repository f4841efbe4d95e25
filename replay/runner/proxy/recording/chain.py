"""The mitmproxy addon that sends traffic on through the user's own proxy."""

from mitmproxy import http

from replay.runner.proxy.recording.capture import host_and_port
from replay.runner.proxy.recording.inbound import is_inbound
from replay.runner.proxy.recording.reports import is_reserved
from replay.runner.proxy.recording.route import Route


class ProxyChain:
    def __init__(self, route: Route) -> None:
        self._route = route

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        proxy = self._route.proxy_for(request.scheme, request.host, request.port)
        # One client connection can carry requests for several hosts.
        flow.server_conn.via = None
        if proxy is None or is_reserved(request.host) or is_inbound(flow):
            return
        if request.scheme == "https" or proxy.tls or "upgrade" in request.headers:
            flow.server_conn.via = ("https" if proxy.tls else "http", (proxy.host, proxy.port))
            return
        # mitmproxy would tunnel plain HTTP too, and many proxies open tunnels only to port 443.
        request.data.authority = host_and_port(request).encode("idna")
        request.data.host, request.data.port = proxy.host, proxy.port
        if proxy.authorization:
            request.headers["Proxy-Authorization"] = proxy.authorization

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        for proxy in self._route.proxies.values():
            if proxy.authorization and flow.server_conn.address == (proxy.host, proxy.port):
                flow.request.headers["Proxy-Authorization"] = proxy.authorization
