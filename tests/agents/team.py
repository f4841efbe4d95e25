"""A lead agent that hands each order to a worker process, while two threads of its own ask about them."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from bare_chat import converse, opening, over_urllib
from shop_tools import parser_for


def lead(options, send):
    print(converse(opening(f"Hello. Plan this: {options.task}"), send))
    orders = re.findall(r"A-\d+", options.task)
    worker = [sys.executable, __file__, "--url", options.url, "--worker", "--task"]
    workers = [
        subprocess.Popen([*worker, f"Please refund order {order}."], stdout=subprocess.PIPE, text=True)
        for order in orders
    ]
    with ThreadPoolExecutor() as threads:
        print(*threads.map(lambda order: converse(opening(f"Where is {order}?"), send), orders), sep="\n")
    for each in workers:
        print(each.communicate()[0], end="")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--worker", action="store_true")
    options = parser.parse_args()
    send = over_urllib(options.url)
    if options.worker:
        print(converse(opening(options.task), send))
    else:
        lead(options, send)
