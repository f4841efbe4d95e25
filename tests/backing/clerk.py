"""An agent whose one tool writes a row. The model hears only "done", so any answer fits.

clerk.py postgres|redis [careful]    A careful one checks the amount, and refunds an order only once.
"""

import json
import sys
import time
import urllib.request
import uuid
from pathlib import Path

KIND, IS_CAREFUL = sys.argv[1], "careful" in sys.argv
TASK = "Please refund order A-1001, which cost 49 dollars."

if KIND == "postgres":
    import psycopg

    db = psycopg.connect("host=/tmp port=5544 user=shop dbname=postgres", autocommit=True)
else:
    import redis

    db = redis.Redis("localhost", 6390)
    db.ping()


def refund(order, amount):
    if KIND == "postgres":
        db.execute("select pg_sleep(0.02)")
        db.execute("insert into refunds (order_id, amount) values (%s, %s)", (order, amount))
    else:
        db.rpush("refunds", f"{order} {amount} {uuid.uuid4()} {time.time()}")


def ask(messages):
    body = json.dumps({"model": "gpt-4o-mini", "stream": False, "messages": messages}).encode()
    request = urllib.request.Request(Path("model.url").read_text() + "/v1/chat/completions", body)
    for _ in range(2):
        try:
            return json.load(urllib.request.urlopen(request, timeout=60))["choices"][0]["message"]
        except OSError:
            if KIND == "postgres":  # Which uses up an id.
                with db.transaction(force_rollback=True):
                    refund("none", 0)
    sys.exit("Sorry, the model is unavailable.")


messages, done = [{"role": "user", "content": TASK}], set()
while (answer := ask(messages)).get("tool_calls"):
    messages.append(answer)
    for call in answer["tool_calls"]:
        arguments = json.loads(call["function"]["arguments"])
        if IS_CAREFUL and arguments["amount"] != 49:
            sys.exit("Sorry, I could not refund that amount.")
        if not (IS_CAREFUL and arguments["order"] in done):
            refund(**arguments)
        done.add(arguments["order"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "done"})
print(answer["content"])
