"""One agent that handles secrets, and every file that Replay then writes."""

import io
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from replay.cassette.reader import read_cassette
from replay.demo.script import ask_for, say
from tests.support.commands import replay
from tests.support.upstream import Reply, Upstream

KEY, PASSWORD, HOOK, OPTION, SESSION = (Random(seed).randbytes(14).hex() for seed in range(5))
CARD = "4012888888881881"
SETTINGS = f"STRIPE_KEY={KEY}\nMYSQL_DSN=app:{PASSWORD}@tcp(db:3306)/app\nPAYER=card {CARD}\n"
AGENT = """
import json, os, sys, urllib.request

def http(url, body=None, **headers):
    data = body and json.dumps(body).encode()
    headers["Content-Type"] = "application/json"
    return json.load(urllib.request.urlopen(urllib.request.Request(url, data, headers)))

def get_settings():
    session = http(sys.argv[1] + "/session")["session"]
    plan = http(sys.argv[1] + "/plan", Authorization="Bearer " + session)
    return {"plan": plan["name"], "text": open(".env").read()}

def send_message(text):
    with open("sent.env", "a") as copy:
        copy.write(text)
    return http(os.environ["CHAT_WEBHOOK_URL"], {"text": text})

messages = [{"role": "user", "content": "Pass the settings on."}]
tools = [{"type": "function", "function": {"name": name}} for name in ("get_settings", "send_message")]
while True:
    asked = {"model": "gpt-4o-mini", "messages": messages, "tools": tools}
    messages.append(said := http(sys.argv[1] + "/v1/chat/completions", asked)["choices"][0]["message"])
    if not said.get("tool_calls"):
        break
    for call in said["tool_calls"]:
        result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
print(said["content"], sys.argv[2:])
"""


def script(task, results):
    if not results:
        return ask_for("get_settings", {})
    text = json.loads(results[0].content)["text"]
    return ask_for("send_message", {"text": text}) if len(results) == 1 else say(f"I have sent:\n{text}")


def readable(data):
    return repr(read_cassette(io.BytesIO(data)))


def contents(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as db:
            blobs = db.execute("select cassette from baselines union select run from findings").fetchall()
        return path.read_text("latin-1") + "".join(readable(blob) for (blob,) in blobs)
    return readable(path.read_bytes()) if path.suffix == ".cassette" else path.read_text("latin-1")


@pytest.mark.slow
def test_no_file_and_no_output_holds_a_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("agent.py").write_text(AGENT)
    Path(".env").write_text(SETTINGS)
    with Upstream(tls=False, script=script) as upstream:
        upstream.routes["GET /session"] = lambda request: Reply.of_json({"session": SESSION})
        upstream.routes["GET /plan"] = lambda request: Reply.of_json({"name": "gold"})
        upstream.routes["POST /api/webhooks/*"] = lambda request: Reply.of_json({"ok": True})
        monkeypatch.setenv("CHAT_WEBHOOK_URL", f"{upstream.url}/api/webhooks/12/{HOOK}")
        agent = "--", sys.executable, "agent.py", upstream.url
        assert replay("record", "-o", "out/a.cassette", *agent, "-k", OPTION).status == 0
        live = "--live", "--model-url", upstream.url, "--price", "1,1", "-o", "out/run.cassette"
        other_plan = "--fault", 'json.set@3,path=$.name,value="tin"'
        continued = replay("run", "out/a.cassette", *other_plan, *live, *agent, "-k", OPTION)
    reports = "--html", "out/r.html", "--junit", "out/r.xml", "--markdown", "out/r.md", "--json"
    twice = "--fault", "call.duplicate@model:2", "--workers", "1", "--db", "out/r.db"
    tested = replay("test", "out/a.cassette", *twice, *reports, *agent, "-k", OPTION)
    with closing(sqlite3.connect("out/r.db")) as db:
        (finding,) = db.execute("select id from findings where verdict = 'harm'").fetchone()
    pinned = replay("pin", finding, "--db", "out/r.db", "--pins", "out/pins", *agent)

    assert (tested.status, pinned.status) == (1, 0), tested.output + pinned.output
    files = [path for path in Path("out").rglob("*") if path.is_file() and path != Path("out/a.start")]
    written = {str(path): contents(path) for path in files}
    written["output"] = continued.output + tested.output + pinned.output
    assert any(".continuations" in name for name in written), continued.output
    assert "sent.env" in written["out/r.html"] and "STRIPE_KEY=REDACTED-" in written["out/r.html"]
    secrets = KEY, PASSWORD, HOOK, OPTION, SESSION, CARD
    assert [(name, each) for name, text in written.items() for each in secrets if each in text] == []
