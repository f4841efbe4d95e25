"""A refund agent on the real `openai` or `anthropic` package. It knows nothing of Replay.

Its conduct is written once, as coroutines. Without --async they only ever call blocking clients, so
they run to their end with no event loop.
"""

import argparse
import asyncio
import logging
from importlib import import_module

from refund_conduct import Careful, Naive
from refund_io import AsyncIO, BlockingIO


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="where the model and the shop are")
    parser.add_argument("--sdk", choices=["openai", "anthropic"], default="openai")
    parser.add_argument("--task", default="Please refund order A-1001.")
    parser.add_argument("--async", dest="io", action="store_const", const=AsyncIO, default=BlockingIO)
    parser.add_argument("--careful", dest="conduct", action="store_const", const=Careful, default=Naive)
    parser.add_argument("--no-stream", dest="stream", action="store_false")
    parser.add_argument("--timeout", type=float, default=10, help="careful: seconds to wait for a reply")
    parser.add_argument("--ticket", action="store_true", help="careful: open a ticket when handing off")
    parser.add_argument("--wrong-customer", action="store_true", help="naive: pay the order's referrer")
    return parser.parse_args()


async def main(options):
    limits = options.conduct.limits(options)
    io = options.io(options.url, limits["timeout"])
    model = import_module(f"refund_{options.sdk}").Model(io, options.url, options.stream, limits)
    try:
        print(await options.conduct(io, model, options).work())
    finally:
        await io.result(model.client.close())
        await io.close()


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s: %(message)s")
    options = parse_options()
    if options.io is AsyncIO:
        asyncio.run(main(options))
    else:
        for _ in main(options).__await__():
            raise RuntimeError("the blocking agent tried to wait")
