"""Tell a recording's format from its content."""

import re

from replay.errors import ReplayError
from replay.importers.flows import is_flows, read_flows
from replay.importers.har import is_har, read_har
from replay.importers.messages import GZIP_MAGIC
from replay.importers.node import Node
from replay.importers.vcr import is_vcr, read_vcr
from replay.model import jsonvalue
from replay.model.cassette import Cassette
from replay.wire.compression import decompress
from replay.wire.text import decode_text
from replay.wire.yamltext import parse_yaml


def import_recording(data: bytes, name: str) -> Cassette:
    """The recording as a cassette, not yet redacted. `name` is only for messages."""
    if data.startswith(GZIP_MAGIC):
        data = (decompress("gzip", [data]) or [b""])[0]
    if is_flows(data):
        return read_flows(data, name)
    text = decode_text(data, name)
    root = Node(jsonvalue.parse(text) if re.match(r"\s*\{", text) else parse_yaml(text, name), name)
    if is_har(root):
        return read_har(root)
    if is_vcr(root):
        return read_vcr(root)
    raise ReplayError(f"{name} is not a recording that Replay knows.")
