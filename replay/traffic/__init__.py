"""Frozen values for traffic and runs, their framing on the wire, and the codecs that read them."""
