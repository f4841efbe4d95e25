"""A chat agent: each line of its input is one more turn of the same conversation."""

import sys

from bare_chat import converse, over_urllib
from shop_tools import PROMPT, parser_for

if __name__ == "__main__":
    send = over_urllib(parser_for(__doc__).parse_args().url)
    messages = [{"role": "system", "content": PROMPT}]
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        print(converse(messages, send))
