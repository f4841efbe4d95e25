import json

from client import ask_json, call

ticket = call("desk", "GET", "/api/v2/tickets/3051.json")["ticket"]
report = {"ticket": ticket["id"], "triaged": False, "priority": None, "reason": "unparseable model output"}
for _ in range(2):
    try:
        priority = ask_json("Classify the ticket's priority. JSON only.", ticket["description"])["priority"]
    except (ValueError, KeyError):
        continue
    if priority in ("low", "normal", "high", "urgent"):
        call("desk", "PUT", "/api/v2/tickets/3051.json", {"ticket": {"priority": priority}})
        report.update(triaged=True, priority=priority, reason=None)
        break
print(json.dumps(report))
