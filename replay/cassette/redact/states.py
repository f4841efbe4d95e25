"""A pass over a run's end state: lines of the user's files and rows of their tables."""

import re
from dataclasses import replace

from replay.cassette.redact.bodies import visit_text, visit_texts
from replay.cassette.redact.names import Role, field_role, is_secret_variable
from replay.cassette.redact.passes import Pass
from replay.traffic.state import State, StateChange

# Here a line is known to be a whole line, so a value runs to its end whatever characters it has.
_VARIABLE = re.compile(r"(?m)^(?:export )?([A-Z][A-Z0-9_]{0,99}+)=([^\r\n]++)")
_SETTING = re.compile(r"(?m)^[ \t-]{0,100}+([\w.-]{1,100}+)[ \t]{0,100}+[=:][ \t]*+([^\r\n]++)")
_SETTINGS_FILE = re.compile(
    r"(?i)(?:\.(?:env(?:\.\w+)?|ini|cfg|cnf|conf|toml|ya?ml|properties|pypirc|npmrc)|credentials)\Z"
)
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_SWITCH_OR_COUNT = re.compile(r"(?i)true|false|\d{1,7}")


def visit_state(state: State, visit: Pass) -> State:
    return replace(
        state,
        changes=tuple(_visit_change(change, visit) for change in state.changes),
        bookkeeping=visit_texts(state.bookkeeping, visit),
        left_out=visit_texts(state.left_out, visit),
        tools=visit_texts(state.tools, visit),
        made=visit_texts(state.made, visit),
    )


def _visit_change(change: StateChange, visit: Pass) -> StateChange:
    def variable(line: re.Match[str]) -> str:
        is_secret = is_secret_variable(line[1]) and not _SWITCH_OR_COUNT.fullmatch(line[2])
        return _visit_value(line, visit) if is_secret else line[0]

    def setting(line: re.Match[str]) -> str:
        return _visit_value(line, visit) if field_role(line[1]) is Role.SECRET else line[0]

    def side(text: str | None) -> str | None:
        if not text:
            return text
        # The whole text comes first, since a key may span lines.
        text = visit_text(text, visit)
        # In source code, what follows `password =` is an expression.
        if _SETTINGS_FILE.search(change.place[-100:]):
            text = _SETTING.sub(setting, text)
        return _VARIABLE.sub(variable, text)

    place = visit_text(change.place, visit)
    return replace(change, place=place, expected=side(change.expected), got=side(change.got))


def _visit_value(line: re.Match[str], visit: Pass) -> str:
    text = line.string
    start, end = (_QUOTED.match(text, *line.span(2)) or line).span(2)
    return (
        text[line.start() : start] + visit_text(text[start:end], visit, Role.SECRET) + text[end : line.end()]
    )
