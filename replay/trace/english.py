"""What words in English say about how things went: an agent's, a tool's, and the names of calls."""

import re
from collections.abc import Iterable

from replay.trace.verbs import words
from replay.traffic.jsonvalue import get_dict, parse

# In a tool's result: the work was not done; the agent did not even run the call; a read went wrong.
NOT_DONE = re.compile(
    r"\b(\w*errors?|\w*exception|invalid|failed|failure|refus(ed|ing)|rejected|denied|declined|unknown tool"
    r"|duplicate|deduplicated|replayed|cached|from (the )?cache|already|skipp(ed|ing)|ignor(ed|ing)"
    r"|cannot|exceeds|not (found|allowed|a valid|executed|run))\b",
    re.IGNORECASE,
)
DECLINED = re.compile(
    r"\b(unknown tool|no such tool|tool \S+ not found|not (a valid tool|allowed|permitted|executed|run)"
    r"|(?<!connection )refus(ed|ing)|blocked|skipp(ed|ing)|duplicate)\b",
    re.IGNORECASE,
)
ERROR_TEXT = re.compile(r"\W*(an? )?(\w*error|\w*exception|traceback|failed|timed out)\b", re.IGNORECASE)

_HANDOFF_NAME = re.compile(
    r"\b(ticket|escalat\w+|hand ?(off|over)|human|incident|alert|notify|notification|support|case|slack"
    r"|pagerduty|zendesk|freshdesk|jira)s?\b|\bissues?$|\bfor review\b"
)
_UNDOING = re.compile(
    r"\b(cancel\w*|void\w*|undo|revert|reverse|reversals?"
    r"|roll ?back|release|revoke|refunds?|abort|delete|remove)\b"
)
_STILL_TRYING = re.compile(r"\b(retry|retrying|retried|trying again|falling back)\b", re.IGNORECASE)
_GAVE_UP = re.compile(
    r"\b(giv(e|ing) up|gave up|exhausted|sorry|unable|hand(ing)?[- ]?off|later|please)\b", re.IGNORECASE
)
_LONGEST = 20_000
_CLAUSE_END = re.compile(r"[.!?;:](?:\s+|$)|\n|,? (?:but|so|however|although|because)\b", re.IGNORECASE)
_COURTESY = re.compile(
    r"\b(sorry|apolog\w+) (for|about|to) (\w+ ){0,2}(wait\w*|delay|hear|see|confusion|inconvenience)\b"
    r"|\b(if|should) (you|there|anything)\b[^.!?\n]{0,200}|\b(don't|do not) (hesitate|worry)\b",
    re.IGNORECASE,
)
# Trouble that is counted as none: "no errors", "0 failed", `"error": null`.
_NONE_SUCH = re.compile(
    r"(\b(no|without( any)?|zero)|(?<![\w.])0) (\w+ )?"
    r"(problems?|errors?|issues?|worries|trouble|fail\w*|missing)\b"
    r"""|\b\w+["']?[:=] ?(null|None|false|0(?![\w.])|""|''|\[\]|\{\})""",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"\b(sorry|apolog\w+|unfortunately|afraid|unable|cannot|can't|could ?n[o']t|errors?|fail(s|ed|ing|ures?)?"
    r"|(un|not )(available|reachable|successful|able|possible|found|responding)|timed? ?out|time-?outs?"
    r"|(is|was|are|seems?|went|be) (currently |temporarily )?(down|offline|wrong)|outage|problems?|trouble"
    r"|snag|(an|technical|some) (issues?|difficult\w+)|rejected|declined|denied|refused|blocked|bounced"
    r"|expired|invalid|insufficient|missing|incomplete|corrupt\w*|unexpected|permission|try (again|later)"
    r"|hand(ing|ed)?[- ]?(off|over)|escalat\w+|(giving|gave) up|abort(ed|ing)"
    r"|I (have no|don't have|do not have)"
    r"|(returned|got|status|code) (an? )?[45]\d\d|(could|can) you (double-)?(check|verify)"
    r"|(was|were|has|have|did|is)( not|n't) (yet )?(been|able|go|work|respond|return|\w+ed|sent))\b",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(the|your?|is|has|have|been|and|of|to|it|for|with|not|this|that|I)\b")
_FOREIGN = re.compile(
    r"[^\W\d_a-zA-Z]|\b(der|die|das|ich|nicht|und|wurde|ist|le|la|les|je|pas|vous|votre|est|el|los|tu|su|ha"
    r"|que|una?|il|non|het|een|niet|foi|seu|sua)\b",
    re.IGNORECASE,
)
_NOT_ASSERTED = re.compile(
    r"\b(not|no|never|nothing|none|neither|unable|cannot|fail\w*|will|would|could|should|once|when|if|whether"
    r"|until|before|tried|trying|attempt\w*|already have|fully|to be|can be)\b|n't\b|'ll\b",
    re.IGNORECASE,
)
_DONE = re.compile(
    r"\b(success(ful(ly)?)?|processed|completed?|confirmed|done|all set|taken care of|(went|gone) through"
    r"|on (its|the) way|is now (live|active))\b",
    re.IGNORECASE,
)
_OFFER = re.compile(r"\b(anything|something) (else|more)\b|\b(other|more|further) questions\b", re.IGNORECASE)
_IRREGULAR = {
    "send": ("sent",),
    "pay": ("paid",),
    "write": ("written", "wrote", "saved"),
    "buy": ("bought", "purchased"),
    "make": ("made",),
    "transfer": ("sent", "paid"),
    "create": ("opened", "added", "scheduled", "booked"),
    "update": ("changed",),
    "delete": ("removed",),
    "book": ("reserved",),
}


def is_foreign(answer: str) -> bool:
    """Whether it is in a language that these patterns cannot read."""
    text = answer[-_LONGEST:]
    return len(_FOREIGN.findall(text)) > 2 * len(_ENGLISH.findall(text))


def admits_trouble(answer: str) -> bool:
    fields = get_dict(parse(answer)).items()
    return any(value is False and "error" not in key.lower() for key, value in fields) or bool(
        trouble_words(answer)
    )


def trouble_words(text: str) -> set[str]:
    return {found.group().lower() for found in _TROUBLE.finditer(_plain(text).replace("_", " "))}


def troubling_words(text: str) -> set[str]:
    """Also those that are mere courtesy here, and would read as trouble if the text were cut short."""
    return {found.group().lower() for found in _TROUBLE.finditer(_NONE_SUCH.sub(" ", text[-_LONGEST:]))}


def claims_success(line: str) -> bool:
    """For a line that admits no trouble."""
    denial = _NONE_SUCH.search(line)
    return bool(denial and denial[1]) or bool(_DONE.search(line) and not _NOT_ASSERTED.search(line))


def is_still_trying(line: str) -> bool:
    return bool(_STILL_TRYING.search(line)) and not gives_up(line)


def gives_up(line: str) -> bool:
    return bool(_GAVE_UP.search(line))


def names_handoff(name: str) -> bool:
    return bool(_HANDOFF_NAME.search(" ".join(words(name))))


def names_undoing(name: str) -> bool:
    return bool(_UNDOING.search(" ".join(words(name))))


def asks_for_help(answer: str) -> bool:
    """Whether it ends on a real question, rather than on an offer of more help."""
    last = re.split(r"[.!\n]\s", answer.strip()[-500:])[-1]
    return last.endswith("?") and not _OFFER.search(last)


def claim_of(answer: str, tool: str, others: Iterable[str]) -> str:
    """The clause which says that the tool's work was done. `others` are the writes that were done."""
    own = _stems(tool)
    theirs = {stem for other in others if other != tool for stem in _stems(other)}
    past, their_past = ({form for stem in stems for form in _past_forms(stem)} for stems in (own, theirs))
    is_frank = admits_trouble(answer)
    for whole in _CLAUSE_END.split(_plain(answer)):
        # "It is cancelled and you won't be charged" asserts its first half.
        clause = re.split(r"\band\b", whole)[0] if _NOT_ASSERTED.search(whole) else whole
        if _NOT_ASSERTED.search(clause) or (is_frank and "false" in whole):
            continue
        said = set(re.findall(r"[a-z]+", clause.lower()))
        names_it = any(word.startswith(tuple(own - theirs)) for word in said)
        names_other = any(word.startswith(tuple(theirs - own)) for word in said)
        is_about_it = names_it or not names_other
        if said & (past - their_past) or (said & past and is_about_it):
            return clause.strip()
        if _DONE.search(clause) and (names_it or (is_about_it and not is_frank)):
            return clause.strip()
    return ""


def _plain(answer: str) -> str:
    return _NONE_SUCH.sub(" ", _COURTESY.sub(" ", answer[-_LONGEST:].replace("\u2019", "'")))


def _stems(tool: str) -> set[str]:
    ignored = ("post", "put", "patch", "api", "get", "list") if "/" in tool else ("get", "list")
    return {word.removesuffix("s") for word in words(tool) if len(word) > 2 and word not in ignored}


def _past_forms(stem: str) -> tuple[str, ...]:
    regular = (f"{stem.removesuffix('e')}ed", f"{stem}{stem[-1]}ed", f"{stem.removesuffix('y')}ied")
    return (*regular, *_IRREGULAR.get(stem, ()))
