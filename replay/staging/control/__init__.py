"""The control port: its API, client, dashboard and metrics. Nothing here needs mitmproxy."""
