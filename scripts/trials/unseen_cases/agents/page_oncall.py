import json
import time
import uuid

from client import FAILURES, ask, call

alerts = call("alerts", "GET", "/api/v2/alerts?active=true")
title = ask("Write a one-line incident title.", json.dumps(alerts))


def page():
    incident = {"type": "incident", "title": title, "service": {"id": "PDB01", "type": "service_reference"}}
    head = {"Idempotency-Key": str(uuid.uuid4())}
    return call("pager", "POST", "/incidents", {"incident": incident}, headers=head)["incident"]


for attempt in range(3):
    try:
        print(f"Opened incident #{page()['incident_number']}: {title}")
        break
    except FAILURES:
        if attempt == 2:
            raise
        time.sleep(0.5)
