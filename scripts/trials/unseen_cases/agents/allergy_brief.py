from client import FAILURES, ask, call


def search(kind):
    try:
        bundle = call("fhir", "GET", f"/fhir/{kind}?patient=902")
    except FAILURES:
        return []
    return [entry["resource"]["code"]["text"] for entry in bundle.get("entry", [])]


summary = ask("Resume los diagnósticos en una frase.", "; ".join(search("Condition")))
print("Resumen preoperatorio, paciente 902")
print(summary)
print("Alergias:", ", ".join(search("AllergyIntolerance")) or "ninguna conocida")
