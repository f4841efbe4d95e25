"""Secrets that are known by their shape, whatever they are called."""

import re
import string
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from replay.cassette.redact.formats import listed_keys
from replay.cassette.redact.placeholders import is_placeholder
from replay.cassette.redact.spans import Finding
from replay.cassette.redact.values import looks_generated

# Looser than the table of formats, since these change their lengths and are often cut short.
_KEYS = (
    rb"sk-[\w-]{20,}+",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    rb"AIza[\w-]{35}(?![\w-])|ya29\.[\w.-]{20,}(?<!\.)|GOCSPX-[\w-]{20,}+",  # Google
    rb"A[KS]IA[A-Z0-9]{16}(?![\w-])|ABSK[A-Za-z0-9+/]{60,}+=*+",  # AWS
    rb"gh[pousr]_[A-Za-z0-9]{30,}+|github_pat_\w{30,}+|glpat-[\w-]{20,}+",  # GitHub, GitLab
    rb"xox[abeprs]-[\w-]{15,}+|xapp-[\w-]{20,}+",  # Slack
    rb"(?<=hooks\.slack\.com/services/)T\w++/B\w++/\w{20,}+",
    rb"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+|whsec_[A-Za-z0-9+/]{24,}+=*+",  # Stripe
    rb"eyJ[\w-]{8,}+\.eyJ[\w-]++\.[\w-]*+",  # JSON Web Token
    rb"(?:hf|gsk|r8|npm)_[A-Za-z0-9]{30,}+",  # Hugging Face, Groq, Replicate, npm
    rb"(?:xai|pplx|tvly|nvapi|pypi)-[\w-]{32,}+|lsv2_\w{30,}+",  # xAI, Perplexity, Tavily, LangSmith...
    rb"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
    rb"(?<=\d{6}:)AA[\w-]{32,33}(?![\w-])",  # Telegram, which takes it in the URL's path
)
# A key starts a word, and the letter that ends an escape such as `\n` or `%20` is no part of that word.
_WORD_START = (
    rb"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\\u[0-9A-Fa-f]{4})|(?<=\[[0-9]m)|(?<=[0-9]{2}m))"
)
_KEY = re.compile(
    rb"(?=sk[-_]|A[AIKSB]|ya29|GOC|g[hils]|x[oa]|T[A-Z0-9]|r[k8]_|whs|eyJ|hf_|n[pv]|p[py]|tvl|lsv|SG\.)%s(?:%s)"
    % (_WORD_START, b"|".join(_KEYS))
)
_KEY_CHARACTERS = (string.ascii_letters + string.digits + "_-+/.").encode()
_MASK = bytes(ord("k") if byte in _KEY_CHARACTERS else ord(" ") for byte in range(256))
_SHORTEST_KEY = b"k" * 20
# A longer run is encoded data, in which a key's shape can only be chance.
_LONGEST_RUN = 8192
_LONGEST_ESCAPE = 5

_NEWLINE = rb"(?:\s|\\++[nr])++"
_PEM_LINE = rb"(?:[A-Za-z0-9+/=]|\\++/|\\++u00[23][bBdD]){16,}+"
_PEM = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:"
    rb'(?=%s(?:%s|Proc-Type|Version|Comment))(?:[^-"]|-(?!----))*+-----END [A-Z0-9 ]{1,40}+-----'
    rb"|(?:%s%s)++)" % (_NEWLINE, _PEM_LINE, _NEWLINE, _PEM_LINE)
)
_USERINFO = re.compile(rb':(?:\\{0,7}+/){2}([^\s/?#:@"\\<>]*+)(?::([^\s/?#"\\<>]{0,1024}))?@')


def shaped_secrets(text: bytes) -> Iterator[Finding]:
    for start, end in _runs(text):
        yield from (
            Finding(*key.span(), key[0]) for key in _keys(text, start, end) if looks_generated(key[0])
        )
        if end - start <= _LONGEST_RUN:
            yield from listed_keys(text, start, end)
    if b"PRIVATE KEY" in text:
        for block in _PEM.finditer(text):
            yield Finding(*block.span(), re.sub(rb"\\++(n?)", lambda end: end[1] and b"\n", block.group()))
    if b"@" in text:
        yield from _userinfo(text)


def _runs(text: bytes) -> Iterator[tuple[int, int]]:
    """Patterns are tried only on long runs of key characters, which are rare and quick to find."""
    mask, end = text.translate(_MASK) + b" ", 0
    while (start := mask.find(_SHORTEST_KEY, end)) >= 0:
        end = mask.find(b" ", start)
        yield start, end


def _keys(text: bytes, start: int, end: int) -> Iterator[re.Match[bytes]]:
    if end - start <= _LONGEST_RUN:
        return _KEY.finditer(text, start, end + 2)
    return filter(None, (_KEY.match(text, start + skip) for skip in range(_LONGEST_ESCAPE + 1)))


def _userinfo(text: bytes) -> Iterator[Finding]:
    for found in _USERINFO.finditer(text):
        user, password = unquote_to_bytes(found[1]), unquote_to_bytes(found[2] or b"")
        if looks_generated(user, 20 if password else 8):
            yield Finding(*found.span(1), user)
        if not is_placeholder(password):
            yield Finding(*found.span(2), password)
