"""Puts off what libraries do after a fork, such as start a thread or connect, until it is inside a world."""

import gc
import os
import sys
import traceback
from collections.abc import Callable
from functools import cache

type Handlers = list[Callable[[], object]]


def fork_without_handlers() -> tuple[int, Handlers]:
    """The child gets those that are due, and its own forks run none. OSError if there can be no fork."""
    before, in_parent, in_child = _registered()
    due = list(in_child)
    in_child.clear()
    pid = -1
    try:
        pid = os.fork()
    finally:
        if pid:
            in_child[:0] = due
    if pid:
        return pid, []
    put_aside = [(each, list(each)) for each in (before, in_parent)]
    before.clear()
    in_parent.clear()

    def register_again() -> None:
        for registered, handlers in (*put_aside, (in_child, due)):
            registered[:0] = handlers

    return 0, [register_again, *due]


def run_handlers(handlers: Handlers) -> None:
    for handler in handlers:
        try:
            handler()
        except Exception:  # noqa: BLE001 - Python too reports it and goes on.
            traceback.print_exc(file=sys.__stderr__)


@cache
def _registered() -> list[Handlers]:
    """The interpreter's own three lists, to which it gives no name. Each is known by a handler of ours."""
    marks = (lambda: None, lambda: None, lambda: None)
    os.register_at_fork(before=marks[0], after_in_parent=marks[1], after_in_child=marks[2])
    lists = [each for each in gc.get_referrers(*marks) if type(each) is list]
    found = [each for mark in marks for each in lists if each[-1] is mark]
    if len(found) != len(marks):
        raise OSError("its handlers for a fork cannot be found, as after gc.freeze()")
    return found
