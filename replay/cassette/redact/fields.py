"""Values under a secret's name: in JSON at any depth of quoting, URLs, forms, XML and plain text.

The text is searched, not parsed, so that cut or malformed documents are cleaned too and no other byte moves.
"""

import re
import string
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from replay.cassette.redact.cards import is_about_payment
from replay.cassette.redact.credentials import SCHEME, secrets_in
from replay.cassette.redact.names import ENDINGS, Role, field_role, parameter_role
from replay.cassette.redact.placeholders import is_placeholder
from replay.cassette.redact.spans import Finding, Kind, to_bytes
from replay.cassette.redact.values import is_uuid, looks_generated
from replay.traffic import jsonvalue

# Searching backwards from each separator is many times quicker than searching for each name.
_FOLD = bytes.maketrans(
    string.ascii_uppercase.encode() + b"=>\"'\\]", string.ascii_lowercase.encode() + b"::    "
)
_NAME_BACKWARDS = re.compile(
    b":( {0,18}+|d5%%)(?:%s)" % "|".join(ending[::-1] for ending in ENDINGS).encode()
)
_NAME_CHARACTERS = (string.ascii_letters + string.digits + "_-.").encode()
_LONGEST_NAME = 100
_NEAR = 80

_BLANK = rb"(?:\s|\\++[nrt]){0,200}+"
_OPENING = re.compile(rb"""%s(\[%s)?(\\{0,15}+"|')""" % (_BLANK, _BLANK))
_NEXT_ITEM = re.compile(rb"""%s(,)%s(\\{0,15}+"|')""" % (_BLANK, _BLANK))
_QUOTED_NAME_END = re.compile(rb"""(\\*+"|') *+:""")
_QUOTE = re.compile(rb'(?<!\\)\\*+"')
_SINGLE_QUOTED = re.compile(rb"""((?:[^'"\\\n]|\\++[^'"\\\n])*+)'""")
_NUMBER = re.compile(rb" ?([1-9][0-9]{3,}+)(?=\s*+[,}]|\\++n)")
_PARAMETER = re.compile(rb"""(?:[^&#\s"'<>\\]|\\++/)*+""")
_FORM_VALUE = re.compile(rb"[^&\r\n]*+")
_WORD = re.compile(rb" ?((?:%s)?[\w+/.~%%!@#$^-]++=*+)(?![(\[])" % SCHEME.pattern)
_ELEMENT = re.compile(rb'([^<>"\\\s]++)<\\*+/')
_COOKIE_LINE = re.compile(rb""" ?([^\r\n"'\\]*+)""")
_LOGPROB = re.compile(rb'(?i)[\s\\",]{1,40}+(?:log_?prob|bytes|token_?id)')
_API_KEY = re.compile(rb"[A-Za-z0-9]{30,64}+(?![\w%./-])")
_TYPE_NAMES = (b"string", b"str", b"null", b"none", b"true", b"false")
_MULTIPART = re.compile(
    rb'; ?name="?([^"\r\n;]{1,100}+)"?[^\r\n]{0,500}+\r?\n(?:[^\r\n]{1,500}+\r?\n){0,8}+\r?\n'
)


def named_secrets(text: bytes, is_form: bool) -> Iterator[Finding]:
    read_to = 0
    for hit in reversed(list(_NAME_BACKWARDS.finditer(text.translate(_FOLD)[::-1]))):
        name_end, after = len(text) - hit.end(1), len(text) - hit.start()
        if name_end > read_to:
            for found in _after_name(text, name_end, after, is_form):
                read_to = max(read_to, found.end)
                yield found
    if text.startswith((b"--", b"\r\n--")):
        yield from _parts(text)


def _after_name(text: bytes, name_end: int, after: int, is_form: bool) -> Iterator[Finding]:
    window = text[max(0, name_end - _LONGEST_NAME) : name_end]
    before = window.rstrip(_NAME_CHARACTERS)
    name, separator = window[len(before) :].decode(), text[name_end:after]
    if before.endswith(b"\\"):
        before, name = (b"&", name[5:]) if name.startswith("u0026") else (b"\n", name[1:])
    in_query = before.endswith((b"?", b"&", b"&amp;")) or (is_form and not before)
    if separator.upper() == b"%5D=" or (separator in (b"=", b"]=") and (in_query or is_form)):
        yield from _parameter(text, name, after, _FORM_VALUE if is_form else _PARAMETER)
    if in_query or (role := field_role(name)) is Role.PLAIN:
        return
    if separator == b">":
        if before.endswith((b"<", b":")) and (element := _ELEMENT.match(text, after)):
            yield from _placed(element[1], after, role)
    elif quoted := _QUOTED_NAME_END.fullmatch(separator):
        yield from _member(text, after, role, quoted[1])
    else:
        yield from _assignment(text, name, after, role)


def _placed(value: bytes, start: int, role: Role, depth: int = 0) -> Iterator[Finding]:
    """The secrets in a value that sits at `start`, inside `depth` JSON strings."""
    # The word also names a payment's approval.
    if role is Role.AUTHORIZATION and not SCHEME.match(value) and not looks_generated(value, 32):
        return
    if role is Role.DOUBTFUL and looks_generated(_unescaped(value, depth)):
        role = Role.SECRET
    if value.lower() not in _TYPE_NAMES:
        for found in secrets_in(value, role):
            secret = _unescaped(found.secret, depth)
            if not is_placeholder(secret):
                yield Finding(start + found.start, start + found.end, secret, found.hunt)


def _unescaped(value: bytes, depth: int) -> bytes:
    for _ in range(depth):
        if b"\\" in value and isinstance(plain := jsonvalue.parse(b'"%s"' % value), str):
            value = to_bytes(plain)
    return value


def _member(text: bytes, after: int, role: Role, quote: bytes) -> Iterator[Finding]:
    """A string, a list of strings or a number after a quoted name. An object, such as a schema, is left."""
    if role is Role.SECRET and (number := _NUMBER.match(text, after)):
        yield Finding(*number.span(1), number[1], hunt=False, kind=Kind.NUMBER)
    opening = _OPENING.match(text, after)
    # Any other quote closes the string around the name, as when a delta ends at the colon.
    while opening and opening[2] == quote and (end := _string_end(text, opening.end(), quote)) is not None:
        if role is Role.DOUBTFUL and _LOGPROB.match(text, end):
            return
        for found in _placed(text[opening.end() : end], opening.end(), role, len(quote).bit_length()):
            # An agent may make up a UUID for each run.
            kind = Kind.CREDENTIAL if is_uuid(found.secret) else Kind.TOKEN
            yield _as_token(text, found, kind) if role is Role.DOUBTFUL else found
        opening = _NEXT_ITEM.match(text, end + len(quote)) if opening[1] else None


def _as_token(text: bytes, found: Finding, usual: Kind) -> Finding:
    """In a payment, a token says who pays."""
    is_payment = is_about_payment(text[max(0, found.start - _NEAR) : found.end + _NEAR])
    return found._replace(kind=Kind.VALUE if is_payment else usual)


def _string_end(text: bytes, start: int, quote: bytes) -> int | None:
    """Where the string that `quote` opened ends; None if the string around it ends first."""
    if quote == b"'":
        return found.end(1) if (found := _SINGLE_QUOTED.match(text, start)) else None
    # Each level of quoting doubles the backslashes, so their count says to which level a quote belongs.
    for found in _QUOTE.finditer(text, start):
        rest = len(found.group()) % (2 * len(quote))
        if rest:
            return found.end() - len(quote) if rest == len(quote) else None
    return len(text) if quote == b'"' and text.find(b"\n", start) < 0 else None


def _parameter(text: bytes, name: str, start: int, pattern: re.Pattern[bytes]) -> Iterator[Finding]:
    role = parameter_role(name)
    if name.lower() in ("key", "appid"):
        if (key := _API_KEY.match(text, start)) and looks_generated(key.group()):
            yield Finding(*key.span(), key.group())
    elif role is not Role.PLAIN:
        found = (pattern if role is Role.SECRET else _WORD).match(text, start)
        raw = found.group() if found else b""
        if pattern is _PARAMETER and (start + len(raw) < len(text) or raw.endswith(b".")):
            # In prose, what follows a URL is punctuation.
            raw = raw.rstrip(b".,;)]}`") if not raw.startswith((b"[", b"{", b"$")) else raw
        value = unquote_to_bytes(raw.replace(b"\\", b"") if pattern is _PARAMETER else raw)
        if not is_placeholder(value) and (role is Role.SECRET or looks_generated(value)):
            is_token = field_role(name) is Role.DOUBTFUL and looks_generated(value)
            secret = Finding(start, start + len(raw), value)
            yield _as_token(text, secret, Kind.CREDENTIAL) if is_token else secret
            if b"+" in raw:
                yield Finding(0, 0, unquote_to_bytes(raw.replace(b"+", b" ")))


def _assignment(text: bytes, name: str, after: int, role: Role) -> Iterator[Finding]:
    """`name=value` or `name: value` in a log, a file or code. Most such values are words or expressions."""
    if role in (Role.COOKIE, Role.SET_COOKIE):
        if (line := _COOKIE_LINE.match(text, after, after + 4096)) and re.match(rb"[\w.-]++=", line[1]):
            yield from _placed(line[1], line.start(1), role)
        return
    opening = _OPENING.match(text, after)
    if opening and opening.end() - after <= len(opening[2]) + 1:
        start, depth = opening.end(), len(opening[2]).bit_length()
        end = _string_end(text, start, opening[2])
        # The quote may as well close a string that ends with the name, as in `"Password:"`.
        if end is None or text[start : start + 1] in b",:]} \r\n\\":
            return
    elif word := _WORD.match(text, after):
        start, end, depth = word.start(1), word.start(1) + len(word[1].rstrip(b".!")), 0
    else:
        return
    value = text[start:end]
    scheme = SCHEME.match(value)
    is_variable = name.isupper() and role is Role.SECRET and text[after - 1 : start].strip(b"\\\"'") == b"="
    if is_variable or looks_generated(
        value[scheme.end() if scheme else 0 :], 8 if role is Role.SECRET else 12
    ):
        for found in _placed(value, start, Role.SECRET if role is Role.DOUBTFUL else role, depth):
            yield _as_token(text, found, Kind.CREDENTIAL) if role is Role.DOUBTFUL else found


def _parts(body: bytes) -> Iterator[Finding]:
    boundary = b"\n" + body.lstrip()[:200].splitlines()[0]
    position = 0
    while part := _MULTIPART.search(body, position):
        end = body.find(boundary, part.end() - 1)
        position = max(part.end(), end) if end >= 0 else len(body)
        role = parameter_role(part[1].decode("latin-1"))
        if role is not Role.PLAIN:
            yield from _placed(body[part.end() : position].removesuffix(b"\r"), part.end(), role)
