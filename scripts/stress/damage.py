"""Cuts a cassette at every byte, and flips bits in every byte.

Usage: python scripts/stress/damage.py CASSETTE

A cut file must open with every exchange that it holds whole. A flip must be refused.
"""

import sys
from io import BytesIO
from itertools import accumulate

from replay.cassette.reader import read_cassette
from replay.cassette.writer import encode
from replay.errors import ReplayError
from replay.store.cassettes import load


def opened(data):
    try:
        return read_cassette(BytesIO(data))
    except ReplayError:
        return None


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    pieces = list(encode(load(sys.argv[1])))
    data, ends = b"".join(pieces), list(accumulate(map(len, pieces[1:-1]), initial=len(pieces[0])))[1:]
    whole = [(each.request, each.response) for each in opened(data).exchanges]
    wrong_cuts = unnoticed = 0
    for size in range(1, len(data)):
        cut = opened(data[:size])
        kept = [(each.request, each.response) for each in cut.exchanges] if cut and cut.cut else None
        wrong_cuts += kept != whole[: sum(end <= size for end in ends)]
    for at, byte in enumerate(data):
        for mask in (1 << at % 8, 0xFF):
            unnoticed += opened(data[:at] + bytes([byte ^ mask]) + data[at + 1 :]) is not None
    print(
        f"{len(data) - 1:,} cuts, {wrong_cuts} read wrongly; {2 * len(data):,} flips, {unnoticed} unnoticed"
    )
    sys.exit(wrong_cuts + unnoticed > 0)


if __name__ == "__main__":
    main()
