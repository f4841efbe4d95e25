"""Recording through mitmproxy: flows become exchanges, and exchanges go to a sink."""
