"""The errors that a user can cause, and so can fix."""

from collections.abc import Iterable


class ReplayError(Exception):
    """Bad usage or input. The message says what, where, and what to do; the CLI exits with 2."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that names the closest known word, with a leading space, or nothing."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.6)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""
