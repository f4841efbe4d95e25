"""What other programs read of Replay in the list of processes."""

import ctypes
import os
import sys
from pathlib import Path

_END_OF_ARGUMENTS = 46
"""Among the fields of /proc/PID/stat that follow the name."""


def hide_agent_command() -> None:
    """Blanks all that follows `--`. Python has its own copy of it.

    An agent that looks for another copy of itself, or runs `pkill -f`, would otherwise find Replay.
    """
    if sys.platform != "linux" or "--" not in sys.argv or not os.path.exists("/proc/self/stat"):
        return
    command = b"".join(os.fsencode(word) + b"\0" for word in sys.argv[sys.argv.index("--") + 1 :])
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    # Some sandboxes give no address.
    end = int(fields[_END_OF_ARGUMENTS]) if len(fields) > _END_OF_ARGUMENTS else 0
    if end and Path("/proc/self/cmdline").read_bytes().endswith(command):
        ctypes.memset(end - len(command), 0, len(command))
