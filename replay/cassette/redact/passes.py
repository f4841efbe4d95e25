"""Three passes over the same texts: learn the secrets, replace them, disguise personal data."""

import base64
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from replay.cassette.redact import jwts
from replay.cassette.redact.base64s import encoded_like
from replay.cassette.redact.cards import card_stand_in, code_stand_in, salted_card_stand_in
from replay.cassette.redact.names import Role
from replay.cassette.redact.personal import stand_ins, with_digits
from replay.cassette.redact.placeholders import Numbering
from replay.cassette.redact.recorded import Recorded
from replay.cassette.redact.scanning import Context, Form, scan_stretch
from replay.cassette.redact.spans import Finding, Kind, Span, apart, merged, spliced, to_bytes
from replay.cassette.redact.texts import Conversations, Texts
from replay.cassette.redact.values import is_distinctive
from replay.cassette.redact.vault import Vault

type Pass = Callable[[bytes, Context], list[Span]]

_SHORT = 2048
_MOST_SHORT, _MOST_LONG = 1024, 4
_NAMED_KINDS = (Kind.CREDENTIAL, Kind.VALUE, Kind.TOKEN)


class _Reading(NamedTuple):
    findings: tuple[Finding, ...] = ()
    as_recorded: int = 0
    """Up to this offset the text is the recording's own."""


class Passes:
    def __init__(self, given: Iterable[Finding], salt: str) -> None:
        self.recorded: Recorded | None = None
        self.earlier: Texts | None = None
        """If set, it is given every text as that was cleaned."""
        self.learned_late: list[bytes] = []
        """The spellings that `earlier` may hold."""
        self.originals: dict[bytes, bytes] = {}
        """The secret behind each stand-in, if it would be found again wherever it stood."""
        self._salt = to_bytes(salt)
        self._vault = Vault()
        self._numbering = Numbering()
        self._kinds: dict[bytes, Kind] = {}
        self._card_data: set[bytes] = set()
        self._conversations = Conversations[_Reading]()
        # The same URLs and headers come again and again; a long text comes once in each pass.
        # With `lru_cache` each run would hold a cycle, and so wait for the collector.
        self._short: dict[tuple[bytes, Context], _Reading] = {}
        self._long: dict[tuple[bytes, Context], _Reading] = {}
        for found in given:
            if found.is_sure:
                self._learn(found)

    @property
    def learned(self) -> int:
        return len(self._vault) + len(self._card_data)

    def learn(self, text: bytes, context: Context) -> list[Span]:
        self._reading(text, context)
        return []

    def replace(self, text: bytes, context: Context) -> list[Span]:
        spans = self._replacements(text, context)
        if self.earlier and not isinstance(context, Role):
            self.earlier.add(spliced(text, spans))
        return spans

    def _replacements(self, text: bytes, context: Context) -> list[Span]:
        read, start = self._reading(text, context)
        findings = [*read, *(found.moved(start) for found in self._vault.find(text[start:]))]
        if not findings:
            return []
        findings = [found for found in findings if found.is_sure or self._is_known(found)]
        findings = list(self._with_wrapped(findings, self.replace))
        if self.recorded and not isinstance(context, Role):
            findings = self.recorded.not_in_clear(text, findings)
        return [
            Span(found.start, found.end, self._stand_in(text, found, context)) for found in merged(findings)
        ]

    def disguise(self, text: bytes, context: Context) -> list[Span]:
        if context is Form.SEPARATE:
            return []
        plain = stand_ins(text, self._salt)
        wrappings = (found for found in self._reading(text, context).findings if found.kind is Kind.WRAPPING)
        wrapped = list(self._with_wrapped(wrappings, self.disguise))
        if self.recorded:
            wrapped = self.recorded.not_in_clear(text, wrapped)
        return apart([*plain, *(Span(found.start, found.end, _rewrapped(text, found)) for found in wrapped)])

    def _with_wrapped(self, findings: Iterable[Finding], visit: Pass) -> Iterator[Finding]:
        """A wrapping stays only if its text changes, and then holds the new text."""
        for found in findings:
            if found.kind is not Kind.WRAPPING:
                yield found
            elif spans := visit(found.secret, Form.TEXT):
                yield found._replace(secret=spliced(found.secret, spans))

    def _stand_in(self, text: bytes, found: Finding, context: Context) -> bytes:
        written = text[found.start : found.end]
        match found.kind:
            case Kind.WRAPPING:
                return _rewrapped(text, found)
            case Kind.NUMBER:
                return b"0"
            case Kind.CARD_CODE:
                return code_stand_in(written)
            case Kind.CARD:
                return self._card(written, found.secret.decode())
        placeholder = self._numbering.placeholder(
            found.secret, self._kinds.get(found.secret, Kind.CREDENTIAL)
        )
        if found.kind is Kind.IN_BASE64:
            return base64.b64encode(placeholder)
        if found.secret.startswith(b"eyJ"):
            # No replay serves a request's header, so nobody needs its claims.
            is_served = not isinstance(context, Role) or context is Role.SET_COOKIE
            return jwts.stand_in(found.secret, placeholder, self._cleaned) if is_served else placeholder
        if placeholder not in self.originals and found.hunt and is_distinctive(found.secret):
            self.originals[placeholder] = found.secret
        return placeholder

    def _card(self, written: bytes, digits: str) -> bytes:
        if self._salt and self.recorded:
            salted = with_digits(written, salted_card_stand_in(digits, self._salt))
            if self.recorded.held([salted]):
                return salted
        new = with_digits(written, card_stand_in(digits))
        self.originals.update({card_stand_in(digits).encode(): digits.encode(), new: written})
        return new

    def _cleaned(self, text: bytes) -> bytes:
        return spliced(text, self.replace(text, Form.TEXT))

    def _is_known(self, found: Finding) -> bool:
        if found.kind in (Kind.CARD, Kind.CARD_CODE):
            return found.secret in self._card_data
        return found.secret in self._kinds

    def _reading(self, text: bytes, context: Context) -> _Reading:
        latest, most = (self._short, _MOST_SHORT) if len(text) <= _SHORT else (self._long, _MOST_LONG)
        known = latest.pop((text, context), None)
        reading = latest[text, context] = known or self._read(text, context)
        if len(latest) > most:
            del latest[next(iter(latest))]
        return reading

    def _read(self, text: bytes, context: Context) -> _Reading:
        start, (known, as_recorded) = self._conversations.repeated(text) or (0, _Reading())
        rest, as_recorded, new = text[start:], min(as_recorded, start), []
        self._numbering.reserve(rest)
        if not (self.recorded and self.recorded.has_sent(rest)):
            new = self._learn_from(rest, context)
        elif as_recorded == start:
            as_recorded = len(text)
        findings = (
            *(found for found in known if found.end <= start),
            *(found.moved(start) for found in new if found.start < found.end),
        )
        self._conversations.note(text, _Reading(findings, as_recorded))
        return _Reading(() if context is Form.SEPARATE else findings, as_recorded)

    def _learn_from(self, text: bytes, context: Context) -> list[Finding]:
        findings = list(self.recorded.secrets_in_known_places(text)) if self.recorded else []
        for start, end in self.recorded.changed_stretches(text) if self.recorded else [(0, len(text))]:
            findings += scan_stretch(text, start, end, context)
        findings = self._with_cards_weighed(text, findings)
        for found in findings:
            if found.is_sure:
                self._learn(found, text[found.start : found.end])
        return findings

    def _with_cards_weighed(self, text: bytes, findings: list[Finding]) -> list[Finding]:
        """A number that is in doubt counts as personal data, or if the recording has it replaced."""
        doubted = {
            found: with_digits(text[found.start : found.end], card_stand_in(found.secret.decode()))
            for found in findings
            if found.kind is Kind.CARD and not found.is_sure and (self._salt or self.recorded)
        }
        held = self.recorded.held(doubted.values()) if self.recorded else set()
        sure = {found for found, stand_in in doubted.items() if self._salt or stand_in in held}
        return [found._replace(is_sure=True) if found in sure else found for found in findings]

    def _learn(self, found: Finding, written: bytes = b"") -> None:
        spellings: Iterable[bytes] = ()
        if found.kind is Kind.WRAPPING:
            self._reading(found.secret, Form.TEXT)
        elif found.kind in (Kind.CARD, Kind.CARD_CODE):
            is_new = found.secret not in self._card_data
            self._card_data.add(found.secret)
            spellings = (found.secret, written or found.secret) if is_new and found.hunt else ()
        elif found.kind in _NAMED_KINDS:
            self._kinds[found.secret] = min(found.kind, self._kinds.get(found.secret, found.kind))
            spellings = self._vault.learn(found.secret) if found.hunt else ()
        if self.earlier and (self.earlier.data or not self.earlier.is_whole):
            self.learned_late += spellings


def _rewrapped(text: bytes, found: Finding) -> bytes:
    new = encoded_like(text[found.start : found.end], found.secret)
    is_in_jwt = text[found.start - 1 : found.start] == text[found.end : found.end + 1] == b"."
    return jwts.encoded(found.secret) if is_in_jwt else new
