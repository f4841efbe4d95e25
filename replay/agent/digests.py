"""`python -I -S digests.py` reads a JSON list of paths, and prints the type and SHA-256 of each."""

from __future__ import annotations

import hashlib
import json
import os
import sys


def _described(path: str) -> tuple[str, str]:
    try:
        if os.path.islink(path):
            return "link", hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()
        if not os.path.isfile(path) or os.path.realpath(path).startswith(("/proc/", "/sys/")):
            return "", ""
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while piece := file.read(1024 * 1024):
                digest.update(piece)
        return "file", digest.hexdigest()
    except OSError:
        return "", ""


if __name__ == "__main__":
    json.dump([_described(path) for path in json.load(sys.stdin)], sys.stdout)
