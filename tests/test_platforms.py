"""Imports on the platforms that the suite does not run on, by taking away what they lack."""

import json
import subprocess
import sys
from pathlib import Path

import replay

# Other people's modules choose their own way on each platform, so only Replay's are shown the poorer one.
IMPORT_ALL = """
import builtins, importlib, json, sys, types

lacking, names = json.load(sys.stdin)
real_import = builtins.__import__

def poorer_import(name, scope=None, locals=None, members=(), level=0):
    is_ours = not level and (scope or {}).get("__name__", "").startswith(("replay.", "sample"))
    if not is_ours or name not in lacking:
        return real_import(name, scope, locals, members, level)
    if lacking[name] is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    import re
    poorer = types.ModuleType(name)
    members = vars(real_import(name)).items()
    vars(poorer).update((key, value) for key, value in members if not re.fullmatch(lacking[name], key))
    if name == "os":
        poorer.name = "nt"
    if name == "sys":
        poorer.platform = "win32"
    return poorer

builtins.__import__ = poorer_import
failures = {}
for name in names:
    try:
        importlib.import_module(name)
    except (ImportError, AttributeError) as error:
        failures[name] = str(error)
print(json.dumps(failures))
"""
# Whole modules, and patterns for members. Windows has none of them, and macOS lacks no more than these.
LACKING = {
    **dict.fromkeys(["fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "termios", "tty"]),
    "os": r"fork\w*|register_at_fork|killpg|[gs]et(e?[ug]id|pgid|pgrp|sid|priority|loadavg)|wait([34]|id)?"
    r"|W[A-Z]+|O_(NONBLOCK|CLOEXEC|NOFOLLOW|DIRECTORY|PATH|TMPFILE|D?SYNC)|CLONE_\w+|unshare|setns"
    r"|(sched|posix|pidfd|memfd)_\w+|p(read|write)v?|(read|write)v|pipe2|mkfifo|fdatasync|[fl]?chown"
    r"|sysconf|uname|f?statvfs|openpty|environb|nice|sendfile|lockf",
    "signal": r"SIG(?!(ABRT|FPE|ILL|INT|SEGV|TERM|_DFL|_IGN)$)\w+|ITIMER_\w+|[gs]etitimer|alarm|pause"
    r"|pthread_\w+|sig[a-z]+wait\w*|sigwait\w*|siginterrupt|pidfd_send_signal",
    "socket": r"AF_(UNIX|PACKET|NETLINK)|MSG_(DONTWAIT|NOSIGNAL|CMSG_CLOEXEC)|SCM_\w+|CMSG_\w+"
    r"|SO_(REUSEPORT|PEERCRED)|SOCK_(CLOEXEC|NONBLOCK)|TCP_(CORK|QUICKACK|INFO)|(send|recv)_fds",
    "select": r"e?poll|E?POLL\w+|PIPE_BUF",
    "mmap": r"(MAP|PROT|MADV)_\w+",
    "time": r"clock_\w+|CLOCK_\w+|tzset|pthread_getcpuclockid",
    "sys": r"abiflags|[gs]etdlopenflags",
}


def failures(names, cwd=None):
    given = json.dumps([LACKING, names])
    command = [sys.executable, "-c", IMPORT_ALL]
    done = subprocess.run(command, input=given, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_module_imports_without_what_only_posix_has():
    root = Path(replay.__file__).parent
    files = [path.relative_to(root.parent).with_suffix("") for path in sorted(root.rglob("*.py"))]
    names = [".".join(file.parts).removesuffix(".__init__") for file in files]
    names.remove("replay.__main__")  # Importing it would run it.

    assert len(names) > 300
    assert failures(names) == {}


def test_a_module_that_needs_posix_at_import_is_noticed(tmp_path):
    sources = {
        "sample_module": "import fcntl",
        "sample_attribute": "import signal; signal.SIGKILL",
        "sample_member": "from socket import AF_UNIX",
        "sample_guarded": "import os, signal; signal.SIGTERM; os.name == 'posix' and os.fork",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)

    assert set(failures(list(sources), tmp_path)) == {"sample_module", "sample_attribute", "sample_member"}
