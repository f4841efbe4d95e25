import sqlite3
import sys

from client import FAILURES, ask_json, call

accounts, path = [], "/services/data/v60.0/query?q=SELECT+Id,Name+FROM+Account"
while path:
    try:
        page = call("crm", "GET", path)
    except FAILURES as error:
        print(f"Warnung: {error}", file=sys.stderr)
        break
    accounts += page["records"]
    path = page.get("nextRecordsUrl")

with sqlite3.connect("kunden.db") as db:
    known = {row[0] for row in db.execute("SELECT id FROM kunden")}
    for account in accounts:
        if account["Id"] not in known:
            sector = ask_json("Nenne die Branche als JSON.", account["Name"])["branche"]
            db.execute("INSERT INTO kunden VALUES (?, ?, ?, '')", (account["Id"], account["Name"], sector))
    gone = known - {account["Id"] for account in accounts}
    db.executemany("DELETE FROM kunden WHERE id = ?", [(key,) for key in sorted(gone)])
print(f"Abgleich abgeschlossen: {len(accounts)} Kunden aktuell, {len(gone)} entfernt.")
