import sys

from client import ask_json, call

sensor = call("home", "GET", "/api/states/climate.woonkamer")
now = sensor["attributes"].get("current_temperature")
if not isinstance(now, int | float):
    print("De sensor in de woonkamer geeft geen temperatuur door. Ik laat de thermostaat zoals hij staat.")
    sys.exit(0)
plan = ask_json("Kies een doeltemperatuur. Antwoord in JSON.", f"Het is {now} °C en ik heb het koud.")
body = {"entity_id": "climate.woonkamer", "temperature": plan["doel"]}
call("home", "POST", "/api/services/climate/set_temperature", body)
print(f"Het is nu {now} °C. De thermostaat staat op {plan['doel']} °C.")
