"""What the name of a field, parameter, header, variable or option says about its value."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache

# These take no value, so the next word is not theirs.
_SWITCH = re.compile(r"-+(?:no|use|skip|show|hide|ask|with|without|enable|disable)[-_]")
_NAME = re.compile(r"[\w.-]+")


class Role(Enum):
    PLAIN = auto()
    SECRET = auto()
    DOUBTFUL = auto()
    """A secret only if the value looks like one."""
    AUTHORIZATION = auto()
    COOKIE = auto()
    SET_COOKIE = auto()


ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "secret", "secrets", "token", "key", "keys", "keyid"),
    *("credential", "credentials", "authorization", "cookie", "verifier", "assertion", "jwt"),
    *("signature", "sig", "appid"),
)
"""How every name ends that is a secret's in a body or a URL."""

_SECRET = re.compile(
    r"(?:passwords?|passwd|passphrase|secrets?|codeverifier|clientassertion"
    r"|(?:api|secret|access|private|subscription|signing|encryption|master|account|auth|app)key|apikeys"
    r"|(?:access|refresh|auth|session|bearer|api|security|bot|private|identity|csrf|xsrf|subject)token"
    r"|^idtoken)$"
)
# Tokens that hold a place in a list or name a request. They grant nothing, and replay depends on them.
_PLAIN_TOKEN = re.compile(
    r"page|paging|pagination|next|prev|continu|cursor|sync|delta|skip|resum|marker|scroll|start|forward|backward"
    r"|client(?:request)?token|requesttoken|idempoten|progress|cancel|change|(?:eos|bos|pad|stop|unk)token"
)
_PLAIN_KEY = re.compile(
    r"(?:idempotency|public|publishable|partition|sort|primary|foreign|row|cache|routing|object|project|issue"
    r"|websocket|surrogate|dedup|deduplication|request|gpg|s3|translation)key$"
)
_SIGNING = re.compile(r"x(?:amz|goog)(?:signature|credential)|awsaccesskeyid")
_SECRET_WORDS = {"SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "TOKEN", "KEY"}
_SECRET_LAST_WORDS = {"PASS", "PWD", "PAT", "AUTH", "CREDENTIAL", "CREDENTIALS", "KEYS", "COOKIE", "JWT"}
_DESCRIBING_WORDS = {
    *("FILE", "PATH", "DIR", "URL", "URI", "ENDPOINT", "HOST", "NAME", "ID", "ARN", "TYPE", "HEADER", "ENV"),
    *("PREFIX", "REGION", "MODEL", "LIMIT", "TTL", "EXPIRY", "EXPIRATION", "VERSION", "COMMAND", "HELPER"),
    *("STORE", "BACKEND", "PROVIDER", "ALGORITHM", "ISSUER", "AUDIENCE", "SCOPE", "FIELD"),
}
_PUBLIC_WORDS = {
    *(
        "USER",
        "USERNAME",
        "LOGIN",
        "EMAIL",
        "HOSTNAME",
        "PORT",
        "DATABASE",
        "DBNAME",
        "DB",
        "ENGINE",
        "BUCKET",
    ),
    *("IDS", "UUID", "SID", "IDENTIFIER", "SHA", "HASH", "DIGEST", "CHECKSUM", "COMMIT", "REF", "REVISION"),
    *("TAG", "FINGERPRINT", "THUMBPRINT", "ADDRESS", "NAMESPACE", "CRT", "CERT", "TIME", "AT"),
}
_PASSWORD_WORDS = {"PASS", "PWD", "PW"}
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")


def _squeezed(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name[-100:].lower())


@lru_cache(4096)
def field_role(name: str) -> Role:
    word = _squeezed(name)
    if word.endswith("token") and _PLAIN_TOKEN.search(word):
        return Role.PLAIN
    if _SECRET.search(word) or _SIGNING.fullmatch(word):
        return Role.SECRET
    if word.endswith("authorization"):
        return Role.AUTHORIZATION
    if word in ("cookie", "setcookie"):
        return Role.COOKIE if word == "cookie" else Role.SET_COOKIE
    return Role.DOUBTFUL if word.endswith(("token", "credential", "credentials", "jwt")) else Role.PLAIN


@lru_cache(4096)
def parameter_role(name: str) -> Role:
    word = _squeezed(name)
    if word in ("signature", "sig", "oauthsignature", "assertion"):
        return Role.DOUBTFUL
    return Role.SECRET if word == "token" else field_role(name)


@lru_cache(4096)
def header_role(name: str) -> Role:
    word, role = _squeezed(name), field_role(name)
    if word.startswith(("accesscontrol", "xratelimit")):
        return Role.PLAIN
    if role is Role.DOUBTFUL or (word.endswith(("key", "auth")) and not _PLAIN_KEY.search(word)):
        return Role.SECRET
    return role


def _words(name: str) -> list[str]:
    return [word.upper() for word in _WORD.findall(name)] or [""]


def is_descriptive(name: str) -> bool:
    """Whether it names what stands beside secrets: who, where, which, or a digest."""
    words = _words(name)
    return words[-1] in _DESCRIBING_WORDS | _PUBLIC_WORDS or "PUBLIC" in words or "PUBLISHABLE" in words


@lru_cache(4096)
def setting_role(name: str) -> Role:
    """For a name in any letter case, as settings files and code have them."""
    words = _words(name)
    if is_descriptive(name) or name in ("PWD", "OLDPWD"):
        return Role.PLAIN
    if field_role(name) is Role.SECRET or words[-1] in _PASSWORD_WORDS or words[-1].endswith("PASSWORD"):
        return Role.SECRET
    if not name.isupper() and words[-1] == "TOKEN":
        return field_role(name)
    return (
        Role.DOUBTFUL if words[-1] in ("AUTH", "SALT") or is_secret_variable("_".join(words)) else Role.PLAIN
    )


def is_secret_variable(name: str) -> bool:
    words, word = re.split(r"[^A-Z0-9]+", name.upper()), _squeezed(name)
    if words[-1] in _DESCRIBING_WORDS or _PLAIN_KEY.search(word):
        return False
    if word.endswith("token") and _PLAIN_TOKEN.search(_squeezed("".join(words[-2:]))):
        return words[-2:] == ["CLIENT", "TOKEN"]
    return (
        field_role(name) is not Role.PLAIN
        or not _SECRET_WORDS.isdisjoint(words)
        or (len(words) > 1 and words[-1] in _SECRET_LAST_WORDS)
    )


def secret_arguments(command: Sequence[str]) -> Iterator[str]:
    """The value of an option such as `--api-key` is as secret as that of a variable of that name."""
    for word, following in zip(command, [*command[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        is_secret = _NAME.fullmatch(name) and is_secret_variable(name.lstrip("-"))
        if is_secret and (equals or _is_value_of(name, following)):
            yield value if equals else following
        yield from _in_script(word)


def _is_value_of(option: str, word: str) -> bool:
    if not option.startswith("-") or _SWITCH.match(option) or word.startswith("--"):
        return False
    # After a name as vague as `--key`, a sentence is more likely the agent's task.
    return " " not in word or field_role(option) is Role.SECRET


def _in_script(word: str) -> Iterator[str]:
    """As `sh -c` takes it."""
    with suppress(ValueError):
        if len(words := shlex.split(word)) > 1:
            yield from secret_arguments(words)
