"""How soon a file that is past a limit is refused, with 1 GiB of address space. Linux only.

Usage: python scripts/stress/limits.py [WORD...]

Each figure is the CPU time of the whole command. The first, for an empty file, is the baseline.
"""

import gzip
import os
import resource
import subprocess
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import msgpack

from replay.cassette.frames import SIGNATURE, framed
from replay.traffic.limits import MIB

EXCHANGE = {"type": "exchange", "order": 1, "response": {"status": 200}}
LINE = b'{"type":"exchange","request":{"method":"GET","url":"u"},"response":{"status":200}}\n'
ENTRY = b'{"request":{"method":"GET","url":"u"},"response":{"status":200}}'
INTERACTION = b"- request: {method: GET, uri: u}\n  response: {status: 200}\n"


def frame(record):
    return framed(msgpack.packb(record))


def cassette(*frames):
    return SIGNATURE + frame({"type": "header"}) + b"".join(frames)


def sending(*spans):
    return frame(EXCHANGE | {"request": {"method": "POST", "url": "u", "body": spans}})


def holding(value):
    return frame({"type": "note", "value": value})


def aliases():
    return b"a0: &a0 [x, x]\n" + b"".join(
        b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(60)
    )


SHOW, IMPORT = ["show", "FILE"], ["import", "FILE", "-o", "out"]
RULES = ["mutate", "sound.cassette", "--rules", "FILE", "-o", "out"]
CASES = {
    "empty file": (IMPORT, "is empty", lambda: b""),
    "cassette: frame size": (SHOW, "limit", lambda: cassette(holding(bytes(273 * MIB)))),
    "cassette: frame values": (SHOW, "limit", lambda: cassette(holding([[[]] * 1000] * 2001))),
    "cassette: records": (SHOW, "limit", lambda: cassette(sending() * 210_001)),
    "cassette: many lists": (SHOW, "limit", lambda: cassette(holding([[]] * 1_900_000) * 50)),
    "cassette: many maps": (SHOW, "limit", lambda: cassette(holding([{"a": 0}] * 600_000) * 50)),
    "cassette: nested lists": (SHOW, "limit", lambda: cassette(holding([[[0]]] * 600_000) * 50)),
    "cassette: many texts": (SHOW, "limit", lambda: cassette(holding(["ab"] * 1_900_000) * 50)),
    "cassette: many numbers": (SHOW, "limit", lambda: cassette(holding([300] * 1_900_000) * 50)),
    "cassette: many bytes": (SHOW, "limit", lambda: cassette(holding(bytes(100 * MIB)) * 50)),
    "cassette: body size": (
        SHOW,
        "limit",
        lambda: cassette(sending(bytes(MIB)), sending(*[[0, 0, MIB]] * 129)),
    ),
    "cassette: false lengths": (SHOW, "damaged", lambda: cassette(framed(b"\xdd\0\x10\0\0" * 300_000))),
    "cassette: spans": (SHOW, "spans", lambda: cassette(sending(*[b"a"] * 100_001))),
    "cassette: joined bodies": (
        SHOW,
        "limit",
        lambda: cassette(sending(bytes(1000)), sending(*[[0, 0, 1000]] * 100_000) * 50),
    ),
    "import: file size": (IMPORT, "limit", lambda: bytes(256 * MIB + 1)),
    "import: gzip": (IMPORT, "limit", lambda: gzip.compress(bytes(100 * MIB), 1) * 20),
    "import: JSON values": (IMPORT, "limit", lambda: b'{"log":[' + b"[]," * 60_000_000),
    "import: JSON texts": (IMPORT, "limit", lambda: b'{"log":[' + b'"",' * 60_000_000),
    "import: JSON nesting": (IMPORT, "limit", lambda: b'{"log":' + b"[" * 1_000_000),
    "import: lines": (IMPORT, "limit", lambda: LINE * 200_001),
    "import: HAR entries": (
        IMPORT,
        "limit",
        lambda: b'{"log":{"entries":[%b]}}' % b",".join([ENTRY] * 200_001),
    ),
    "import: flows": (IMPORT, "limit", lambda: b"10:4:type;0:~}" + b"0:~" * 1_000_000),
    "import: flow values": (IMPORT, "limit", lambda: b"10:4:type;0:~}" + b"0:~" * 80_000_000),
    "import: one flow": (IMPORT, "limit", lambda: b"18000007:4:type;" + b"0:~" * 6_000_000 + b"}"),
    "import: YAML lines": (IMPORT, "limit", lambda: b"interactions:\n" + INTERACTION * 500_000),
    "import: YAML list": (IMPORT, "limit", lambda: b"a: [" + b"1, " * 20_000_000 + b"]"),
    "import: YAML nesting": (IMPORT, "limit", lambda: b"a: " + b"[" * 1_000_000),
    "import: YAML aliases": (IMPORT, "limit", aliases),
    "rules: file size": (RULES, "limit", lambda: Random(0).randbytes(4 * MIB + 1)),
    "rules: count": (RULES, "limit", lambda: b"rules:\n" + b"- model.503\n" * 10_001),
    "rules: values": (RULES, "limit", lambda: b"rules: [" + b"1," * 2_000_000 + b"]"),
    "rules: deep values": (RULES, "limit", lambda: b"rules: " + b"[" * 190 + b"1," * 2_000_000 + b"]" * 190),
    "rules: escapes": (RULES, "limit", lambda: b'rules: ["\\ud83d\\ude00",' + b"1," * 2_000_000 + b"]"),
}


def refusal(arguments, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1024 * MIB, 1024 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [sys.executable, "-m", "replay", *arguments]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=cap) as process:
        said = process.stderr.read().strip().rpartition("\n")[2]
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, said


def main():
    failures = 0
    with TemporaryDirectory() as folder:
        Path(folder, "sound.cassette").write_bytes(cassette(sending()))
        for name, (arguments, cause, content) in CASES.items():
            if any(word in name for word in sys.argv[1:] or [""]):
                Path(folder, "FILE").write_bytes(content())
                status, seconds, said = refusal(arguments, folder)
                failures += (failed := status != 2 or cause not in said)
                print(f"{name:26}{seconds:5.1f} s {'FAILED ' * failed}{said[:110]}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
