"""Commands that can be pasted."""

import shlex
from collections.abc import Iterable


def shell_line(words: Iterable[str]) -> str:
    """Always one line, with nothing that a terminal would act on."""
    return " ".join(shlex.quote(word) if word.isprintable() else _escaped(word) for word in words)


def _escaped(word: str) -> str:
    """In the `$'...'` of bash, zsh and POSIX.1-2024."""
    pieces = (
        each
        if each.isprintable() and each not in "'\\"
        else "".join(f"\\{byte:03o}" for byte in each.encode("utf-8", "replace"))
        for each in word
    )
    return f"$'{''.join(pieces)}'"
