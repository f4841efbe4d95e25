"""A JSON Web Token's stand-in: the claims, which an agent may read, without their signature."""

import base64
import re
from collections.abc import Callable

from replay.cassette.redact.base64s import text_in
from replay.cassette.redact.placeholders import JWT_STAND_IN, STEM

_SIGNED = re.compile(rb"(eyJ[\w-]{1,8000}+)\.(eyJ[\w-]{1,16000}+)\.[\w-]++")
_STAND_IN = re.compile(JWT_STAND_IN.pattern.encode())
_TIME_CLAIM = re.compile(rb'("(exp|iat|nbf|auth_time)"\s*+:\s*+)([0-9]{10})(?![0-9])')
_YEAR = 366 * 86_400


def stand_in(token: bytes, placeholder: bytes, clean: Callable[[bytes], bytes]) -> bytes:
    """The placeholder itself for what is no signed JWT: the claims of an unsigned one are all of it."""
    if not (parts := _SIGNED.fullmatch(token)) or not (claims := text_in(parts[2])):
        return placeholder
    # Padded, so that the signature is base64 too.
    return b".".join([parts[1], encoded(clean(claims)), placeholder + b"_" * (-len(placeholder) % 4)])


def reissued(text: bytes, then: float, now: float) -> bytes:
    """Each stand-in with as long to live as it had `then`. One that lasts a year is left as it is."""

    def later(claim: re.Match[bytes]) -> bytes:
        return b"%s%d" % (claim[1], int(claim[3]) + (now - then) // 1)

    def token(found: re.Match[bytes]) -> bytes:
        claims = text_in(found[1]) or b""
        if not any(name == b"exp" and int(at) < then + _YEAR for _, name, at in _TIME_CLAIM.findall(claims)):
            return found[0]
        return found[0].replace(found[1], encoded(_TIME_CLAIM.sub(later, claims)))

    return _STAND_IN.sub(token, text) if b"." + STEM in text else text


def encoded(claims: bytes) -> bytes:
    return base64.urlsafe_b64encode(claims).rstrip(b"=")
