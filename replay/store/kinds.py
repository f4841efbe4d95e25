"""The kinds of file that Replay writes, each told by how it begins."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from replay.cassette import startfile
from replay.cassette.frames import MAGIC
from replay.traffic.jsonvalue import get, parse


@dataclass(frozen=True, slots=True)
class FileKind:
    name: str
    """Completes "the file is not ..."."""
    begins: Callable[[bytes], object]
    """Whether a file with this head is of the kind."""


def _kind(name: str, pattern: bytes) -> FileKind:
    """White space may stand wherever the pattern has a space, as after a formatter or a checkout."""
    return FileKind(name, re.compile(rb"(?:\xef\xbb\xbf)?\s*" + pattern.replace(b" ", rb"\s*")).match)


def schema_kind(title: str) -> FileKind:
    return FileKind("a schema from `replay schema`", lambda head: get(parse(head), "title") == title)


# The rest of the signature may be cut off, or have had its line ends changed.
CASSETTE = FileKind("a Replay cassette", lambda head: MAGIC.startswith(head[:7]))
START = FileKind("the start of a recording", lambda head: head.startswith(startfile.MAGIC[:7]))
HAR = _kind("a HAR file from `replay export`", rb'{ "log": { "version": "1.2", "creator": { "name": "Replay"')
JSON_LINES = _kind("JSON Lines from `replay export`", rb'{ "type": "header", "version": \d')
# One run's line may be longer than the head.
TRANSCRIPTS = _kind(
    "JSON Lines from `replay score`",
    rb'{"id": "(?:[^"\\]|\\.)*+", "input": "(?:.*"expected_messages":|.{500000})',
)
AUDIT_LOG = _kind("an audit log of Replay's", rb'{(?:"time": .{0,2000})?"seq": \d+, "tool": .*"allowed":')
HTML = _kind(
    "an HTML report of Replay's", rb"<!doctype html>(?s:.{0,2000})<title>Replay: (?:no|[\d,]+) failing"
)
JUNIT = _kind("a JUnit report of Replay's", rb'<\?xml [^>]*> <testsuites name="replay"')
MARKDOWN = _kind("a Markdown report of Replay's", rb"## Replay: (?:no|[\d,]+) failing finding")
