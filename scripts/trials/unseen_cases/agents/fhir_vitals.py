import sys
import time

from client import FAILURES, ask_json, call

values = ask_json("Extrahiere patient und puls als JSON.", "Pat. 4711, Visite 08:10, Puls 72, wach.")
observation = {
    "resourceType": "Observation",
    "status": "final",
    "identifier": [{"system": "urn:station3", "value": "visite-0810-4711"}],
    "code": {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]},
    "subject": {"reference": f"Patient/{values['patient']}"},
    "valueQuantity": {"value": values["puls"], "unit": "/min"},
}
head = {"If-None-Exist": "identifier=urn:station3|visite-0810-4711", "Content-Type": "application/fhir+json"}
for _ in range(3):
    try:
        saved = call("fhir", "POST", "/fhir/Observation", observation, headers=head)
        break
    except FAILURES:
        print("Verbindung unterbrochen, neuer Versuch ...", file=sys.stderr)
        time.sleep(0.5)
else:
    sys.exit("Der Messwert konnte nicht gespeichert werden.")
print(f"Puls {values['puls']}/min für Patient {values['patient']} dokumentiert (Observation/{saved['id']}).")
