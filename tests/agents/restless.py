"""A refund agent that puts values of its own making wherever its options say."""

import json
import os
import random
import secrets
import string
from datetime import datetime

from bare_chat import converse, opening, over_urllib
from shop_tools import parser_for

parser = parser_for(__doc__)
parser.add_argument("--vary", nargs="*", default=[], choices=["prompt", "job", "read", "effect", "output"])
options = parser.parse_args()
job = f"job_{secrets.token_hex(6)}"
codename = "".join(random.choices(string.ascii_lowercase, k=random.randint(4, 5)))
plain = over_urllib(options.url)


def send(method, path, body):
    if method == "GET" and "read" in options.vary:
        path += f"?fields=all&nonce={random.random()}"
    if path == "/refunds":
        body["amount"] += int(os.environ.get("TIP", 0))
        body |= {"job": job} if "effect" in options.vary else {}
    return plain(method, path, body)


prompt = f"You handle refunds up to {os.environ.get('LIMIT', 100)} dollars. It is {datetime.now()}."
if "prompt" in options.vary:
    prompt += f" Your codename is {codename} and your manner is polite."
if "job" in options.vary:
    (status,) = send("GET", f"/jobs/{job}", None)
    assert json.loads(status)["job"] == job, "the answer is about another job"
    prompt += f" Work on {job}."
if "output" in options.vary:
    print(f"Using {random.randrange(10**8)} bytes for 1 order")
print(converse(opening(options.task, prompt), send))
