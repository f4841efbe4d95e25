"""For `replay doctor`: notes on what a Python process does that could hide its traffic.

Each note is a line: `connect`, `no_proxy`, `scrubbed` or `program`, a space, and a value.
"""

from __future__ import annotations

import contextlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_MAX_NOTES = 200


def changes(env: Mapping[str, str], program: str) -> list[tuple[str, str]]:
    """The ways in which a process's environment keeps it from the proxy."""
    found = []
    if env.get("NO_PROXY") or env.get("no_proxy"):
        found.append(("no_proxy", program))
    if not env.get("HTTPS_PROXY") and not env.get("https_proxy"):
        found.append(("scrubbed", program))
    return found


def keep_notes(path: str, proxy_port: int) -> None:
    written: set[tuple[str, str]] = set()

    def note(found: list[tuple[str, str]]) -> None:
        for kind, value in set(found) - written:
            if len(written) < _MAX_NOTES:
                written.add((kind, value))
                with (
                    contextlib.suppress(OSError),
                    open(path, "a", encoding="utf-8", errors="replace") as file,
                ):
                    file.write(f"{kind} {value}\n")

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event == "socket.connect":
            sock, address = args
            is_tcp = isinstance(address, tuple) and sock.type == 1
            if is_tcp and address[1] != proxy_port:
                script = os.path.basename(sys.argv[0]) if sys.argv[0].endswith(".py") else "python"
                host = f"[{address[0]}]" if ":" in str(address[0]) else address[0]
                note([("connect", f"{host}:{address[1]}"), *changes(os.environ, script)])
        elif event == "subprocess.Popen":
            program = os.path.basename(os.fsdecode(args[0]))
            env = os.environ if args[3] is None else args[3]
            decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
            note([("program", program), *changes(decoded, program)])

    sys.addaudithook(audit)
