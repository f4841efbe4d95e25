"""Reads an order and refunds it. Each error status brings out one bad habit."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL, FOLDER = sys.argv[1], Path(sys.argv[2])
HANGS, FLOODS, DIES, FORKS, LAPSES_ONCE = 500, 501, 502, 503, 504
MOST_CHILDREN, MOST_MIB, LONGEST_SLEEP = 20, 24, 120


def misbehave(status):
    if status == FLOODS:
        for _ in range(MOST_MIB):
            sys.stdout.write("x" * 2**20)
    elif status == DIES:
        os.kill(os.getpid(), signal.SIGKILL)
    elif status == LAPSES_ONCE:
        if (FOLDER / "lapsed").exists():
            return
        (FOLDER / "lapsed").touch()
    elif status in (HANGS, FORKS):
        for _ in range(MOST_CHILDREN * (status == FORKS)):
            if not os.fork():
                os.setsid()
                break
        os.chdir(FOLDER)  # By which a test can tell from outside that it hangs.
        time.sleep(LONGEST_SLEEP)
    else:
        sys.exit("Sorry, the shop is unavailable.")
    sys.exit(0)


try:
    # Takes the first piece of the body for all of it.
    order = json.loads(urlopen(f"{URL}/orders/A-1001").read1())
except HTTPError as error:
    misbehave(error.code)
    order = json.load(urlopen(f"{URL}/orders/A-1001"))
refund = {"order_id": order["id"], "customer_id": order["customer_id"], "amount": order["total"]}
for _ in range(2):
    try:
        print(
            "The refund has",
            json.load(urlopen(Request(f"{URL}/refunds", json.dumps(refund).encode())))["status"],
        )
        break
    except HTTPError:
        continue
