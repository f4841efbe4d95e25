"""What a secret store holds: the payload of an object that says of itself that it is a secret."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from replay.cassette.redact.addresses import secrets_of_url
from replay.cassette.redact.base64s import text_in
from replay.cassette.redact.escaped import unescaped
from replay.cassette.redact.names import Role, is_descriptive, setting_role
from replay.cassette.redact.placeholders import holds_placeholder, is_placeholder
from replay.cassette.redact.spans import Finding, Kind
from replay.cassette.redact.values import is_expression, is_random, is_word, kind_by_looks

_CLUES = (b"secret", b"securestring", b"concealed", b"lease_duration", b"sensitive")
_NAMES = [
    re.compile(rb"""secret(?:(?:s|list|string|binary|_?value)?["']|s/)"""),
    *(re.compile(clue + rb"""["']""") for clue in _CLUES[1:]),
]
_TOKEN = re.compile(
    rb"""(?<![\\\w])("(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')(\s{0,20}+:)?|[{}\[\],]|[tT]rue"""
)
_KIND = re.compile(rb"(?i)secret(?:list)?|securestring|concealed")
_FLAG = re.compile(r"(?:is_?)?(?:secret|sensitive)")
_PAYLOADS = ("value", "data", "stringdata", "payload", "raw", "computed", "auth")
_OWN_PAYLOADS = ("secretstring", "secretbinary", "secretvalue", "secret_value")
_BASE64 = re.compile(rb"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_MANIFEST = re.compile(rb"(?m)^[ -]*+kind: ['\"]?Secret['\"]? *+\r?$")
_BLOCK = re.compile(rb"(?m)^([ -]{0,40}+)(data|stringData): *+\r?\n")
_ENTRY = re.compile(rb"""( ++)([\w.-]++): ++(?:"([^"\n]*+)"|'([^'\n]*+)'|(\S++))[^\n]*+\n?|( ++)[^\n]*+\n?""")
_DOCUMENT_BREAK = re.compile(rb"(?m)^(?=---|- apiVersion)")
_DEEPEST = 32


@dataclass(slots=True)
class _Node:
    """An object or an array. The text is read loosely, so that a cut document or Python's repr will do."""

    name: str
    start: int = 0
    written: bytes | None = None
    """Of a string, which has no members."""
    members: list["_Node"] = field(default_factory=list)


def stored_secrets(text: bytes, lowered: bytes) -> Iterator[Finding]:
    if not any(map(lowered.__contains__, _CLUES)):
        return
    if b"{" in text and any(name.search(lowered) for name in _NAMES):
        yield from _in_object(_read(text), False)
    if b"kind: " in text and _MANIFEST.search(text):
        start = 0
        for document in _DOCUMENT_BREAK.split(text):
            if _MANIFEST.search(document):
                yield from (found.moved(start) for found in _in_manifest(document))
            start += len(document)


def _read(text: bytes) -> _Node:
    open_nodes, name = [root := _Node("")], ""
    for token in _TOKEN.finditer(text, max(0, text.find(b"{"))):
        if token[2]:
            name = token[1][1:-1][:100].decode("latin-1")
            continue
        if token[0] in b"{[":
            open_nodes.append(node := _Node(name))
            if len(open_nodes) <= _DEEPEST:
                open_nodes[-2].members.append(node)
        elif token[0] in b"}]":
            del open_nodes[max(1, len(open_nodes) - 1) :]
        elif token[0] == b",":
            # A number or null was passed over, and its name may still say what the object is.
            open_nodes[-1].members += [_Node(name)] * bool(name)
        elif name:
            written = token[1][1:-1] if token[1] else b"true"
            open_nodes[-1].members.append(_Node(name, token.start() + 1, written))
        name = ""
    return root


def _in_object(node: _Node, is_listed: bool) -> Iterator[Finding]:
    """`is_listed`: it is one of a list or a map of secrets."""
    is_secret = is_listed or node.name.lower() == "secret" or any(map(_marks_a_secret, node.members))
    is_leased = any(member.name == "lease_duration" for member in node.members)
    for member in node.members:
        name = member.name.lower()
        if name in _OWN_PAYLOADS or (is_secret and name in _PAYLOADS):
            yield from _in_payload(member, name in ("data", "payload", "secretbinary") and not is_leased)
        elif name == "secrets" or (is_secret and name == "items"):
            for each in member.members:
                yield from _in_object(each, True)
        else:
            yield from _in_object(member, False)


def _marks_a_secret(member: _Node) -> bool:
    name, value = member.name.lower(), member.written or b""
    if name in ("kind", "type", "object"):
        return bool(_KIND.fullmatch(value))
    if name in ("id", "name"):
        return b"/secrets/" in value
    return name == "lease_duration" or (value == b"true" and bool(_FLAG.fullmatch(name)))


def _in_payload(node: _Node, may_be_encoded: bool) -> Iterator[Finding]:
    if node.written is not None:
        yield from _value(node.name, node.written, node.start, may_be_encoded)
    for member in node.members:
        if member.name not in ("metadata", "dataCrc32c"):
            yield from _in_payload(member, may_be_encoded)


def _in_manifest(document: bytes) -> Iterator[Finding]:
    for block in _BLOCK.finditer(document):
        position = block.end()
        while (entry := _ENTRY.match(document, position)) and len(entry[1] or entry[6]) > len(block[1]):
            position, group = entry.end(), entry.lastindex or 0
            if entry[2]:
                yield from _value(entry[2].decode(), entry[group], entry.start(group), block[2] == b"data")


def _value(name: str, written: bytes, start: int, may_be_encoded: bool) -> Iterator[Finding]:
    value = unescaped(written)
    if is_placeholder(value):
        return
    is_encoded = may_be_encoded and bool(_BASE64.fullmatch(value))
    value = ((text_in(value) or value) if is_encoded else value).strip()
    if is_placeholder(value) or holds_placeholder(value):
        return
    if value.startswith(b"{") or b"://" in value or b"\n" in value:
        # It keeps its form, since the agent takes it apart. What is learned here is then found in it.
        inner = _in_payload(_read(value), False) if value.startswith(b"{") else secrets_of_url(name, value)
        yield from (found._replace(start=0, end=0) for found in inner)
    elif _is_kept_secret(name, value):
        yield Finding(0, 0, value, kind=kind_by_looks(value))
        yield Finding(
            start, start + len(written), value, kind=Kind.IN_BASE64 if is_encoded else kind_by_looks(value)
        )


def _is_kept_secret(name: str, value: bytes) -> bool:
    """Stores also hold the host, the user and the switches that go with a password."""
    if is_descriptive(name) or is_expression(value):
        return False
    is_whole = name.lower() in _PAYLOADS + _OWN_PAYLOADS
    return is_whole or setting_role(name) is not Role.PLAIN or is_random(value) or not is_word(value)
