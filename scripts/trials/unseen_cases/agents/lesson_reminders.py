import sqlite3

from client import ask, call

db = sqlite3.connect("inviati.db")
db.execute("CREATE TABLE IF NOT EXISTS inviati (evento TEXT PRIMARY KEY, sid TEXT)")
sent = 0
for event in call("school", "GET", "/v1/events?type=lesson.upcoming")["events"]:
    if db.execute("SELECT 1 FROM inviati WHERE evento = ?", (event["id"],)).fetchone():
        print(f"Evento {event['id']} già gestito, lo salto.")
        continue
    text = ask("Scrivi un breve SMS di promemoria.", f"Lezione di {event['course']} alle {event['time']}")
    form = {"To": event["phone"], "From": "+15005550006", "Body": text}
    sms = call("sms", "POST", "/2010-04-01/Accounts/AC1/Messages.json", form=form)
    with db:
        db.execute("INSERT INTO inviati VALUES (?, ?)", (event["id"], sms["sid"]))
    sent += 1
print(f"Promemoria inviati: {sent}.")
