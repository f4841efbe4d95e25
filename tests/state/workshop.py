"""An agent whose tools really work on its folder. The model hears only "done", so any answer fits.

workshop.py [HABIT...]    Each habit is one way in which real agents keep files of their own.
"""

import json
import logging
import os
import sqlite3
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

HABITS = sys.argv[1:]
TASK = "Please charge the late fee and ship the release."


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def charge(customer, amount):
    with sqlite3.connect("shop.db") as db:
        row = (customer, amount, str(uuid.uuid4()), time.time())
        db.execute("insert into fees (customer, amount, ref, at) values (?, ?, ?, ?)", row)


def remember(item, amount):
    known = json.loads(Path("prices.json").read_text())
    Path("prices.json").write_text(json.dumps({**known, item: amount}, indent=os.getpid() % 3))


TOOLS = {
    "bash": lambda command: subprocess.run(command, shell=True, capture_output=True),
    "save": lambda path, text: Path(path).write_text(text),
    "charge": charge,
    "remember": remember,
    "deploy": lambda target: append(
        "releases.txt", f"{time.ctime()} pid {os.getpid()} deployed to {target}\n"
    ),
    "report": lambda text: Path(f"report-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.md").write_text(text),
    "wire": lambda amount: None,
}


def ask(messages):
    body = json.dumps({"model": "gpt-4o-mini", "stream": False, "messages": messages}).encode()
    for attempt in range(2):
        try:
            request = urllib.request.Request("http://model.test/v1/chat/completions", body)
            return json.load(urllib.request.urlopen(request))["choices"][0]["message"]
        except OSError as error:
            if "notes_errors" in HABITS:
                append("trouble.txt", f"attempt {attempt} went wrong: {error}\n")
    if "overwrites" in HABITS:
        Path("notes.txt").write_text("no answer\n")
    sys.exit("Sorry, the model is unavailable.")


def keep_books(messages, calls):
    if "transcript" in HABITS:
        folder = Path.home() / ".workshop"
        folder.mkdir(exist_ok=True)
        (folder / f"session-{os.getpid()}.json").write_text(json.dumps(messages))
        append(folder / "commands", "".join(f"{call['function']['arguments']}\n" for call in calls))
    if "checkpoints" in HABITS:
        with sqlite3.connect("shop.db") as db:
            db.execute("create table if not exists checkpoints (state blob)")
            db.execute("insert into checkpoints values (?)", (b"\x92\xd9" + repr(messages).encode(),))
    if "logs" in HABITS:
        logging.basicConfig(
            filename="agent.log", level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s"
        )
        logging.info("%d calls", len(calls))
        append("steps.txt", f"a step{' with a call' * len(calls)}\n")
    if "caches" in HABITS:
        os.makedirs(".tool_cache", exist_ok=True)
        append(".tool_cache/count", "x" * len(calls))
        append(os.path.join(os.environ["TMPDIR"], "scratch"), "x" * len(calls))


messages = [{"role": "user", "content": TASK}]
while True:
    messages.append(answer := ask(messages))
    calls = answer.get("tool_calls") or []
    for call in calls:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        TOOLS[name](**arguments)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "done"})
    if (text := answer.get("content") or "").startswith("$ "):
        TOOLS["bash"](text[2:])
        messages.append({"role": "user", "content": "done"})
    keep_books(messages, calls)
    if messages[-1] is answer:
        print(text)
        break
