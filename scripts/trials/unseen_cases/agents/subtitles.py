import sys
from pathlib import Path

from client import FAILURES, stream

source = Path("ep12.en.srt").read_text()
for attempt in (1, 2, 3):
    text, reason = "", None
    try:
        for choice in stream("Traduce estos subtítulos al español. Conserva los tiempos.", source):
            text += choice["delta"].get("content") or ""
            reason = choice["finish_reason"] or reason
    except FAILURES:
        reason = None
    if reason == "stop" and text.count("-->") == source.count("-->"):
        break
    print(f"Traducción incompleta en el intento {attempt}; se descarta.")
else:
    sys.exit("No se pudo traducir el episodio.")
Path("ep12.es.tmp").write_text(text)
Path("ep12.es.tmp").replace("ep12.es.srt")
print(f"Listo: {text.count('-->')} subtítulos guardados en ep12.es.srt.")
