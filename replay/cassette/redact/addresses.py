"""Addresses that grant access by themselves: webhooks, and data sources without a scheme."""

import re
from collections.abc import Iterator

from replay.cassette.redact.placeholders import is_placeholder
from replay.cassette.redact.spans import Finding, Kind
from replay.cassette.redact.values import is_expression, is_opaque, is_random

_URL = re.compile(rb"""://([^\s/"'<>\\]{1,300}+)((?:/[\w.~%@:=+-]{0,500}+){1,30}+)""")
_SEGMENT = re.compile(rb"[\w=+-]{6,}+")
_HOOK = re.compile(rb"(?i)(?<![a-z])(?:web|incomingweb)?hook(?:s|b2)?(?![a-z_])|/(?:key|token|secret)/")
_ZAPIER = re.compile(rb"/hooks/catch/[0-9]++/(\w++)")
_AT_SERVER = re.compile(rb"@(?:tcp6?\(|unix\(|\(|/{0,2}[\w.-]{1,100}+:[0-9]{2,5}[/:?])")
_LOGIN = re.compile(rb"""(?:\A|[\s"'=:])[\w.-]{1,64}+[:/]([^\s"'\\/]{4,128}+)\Z""")


def addressed_secrets(text: bytes, lowered: bytes) -> Iterator[Finding]:
    if b"://" in text and any(map(lowered.__contains__, (b"hook", b"/key/", b"/token/", b"/secret/"))):
        for url in _URL.finditer(text):
            if hook := _HOOK.search(text, url.start(1), url.end()):
                yield from _segments(text, max(hook.end(), url.start(2)), url.end(), Kind.CREDENTIAL)
                if code := _ZAPIER.fullmatch(url[2].rstrip(b"/")):
                    yield Finding(*code.span(1), code[1]).moved(url.start(2))
    for server in _AT_SERVER.finditer(text) if b"@" in text else ():
        login = _LOGIN.search(text, max(0, server.start() - 200), server.start())
        if login and not is_placeholder(login[1]) and not is_expression(login[1]):
            yield Finding(*login.span(1), login[1])


def secrets_of_url(name: str, value: bytes) -> Iterator[Finding]:
    """For a URL that is a setting's whole value. There, a part that nobody could guess is its key."""
    if url := _URL.search(value):
        is_hook = "hook" in name.lower()
        yield from _segments(value, *url.span(2), Kind.CREDENTIAL if is_hook else Kind.VALUE, is_hook)


def _segments(text: bytes, start: int, end: int, kind: Kind, ids_too: bool = False) -> Iterator[Finding]:
    for segment in _SEGMENT.finditer(text, start, end):
        # Without dashes, a key in hex may chance to have the form of a UUID.
        if is_opaque(segment[0]) or ((ids_too or segment[0].isalnum()) and is_random(segment[0], 20)):
            yield Finding(*segment.span(), segment[0], kind=kind)
