# ruff: noqa: RUF001
import json
import sys

from client import FAILURES, ask_json, call

try:
    pumps = call("plant", "GET", "/api/v1/pumps")["pumps"]
    plan = ask_json("Çalışma saatlerine göre pompaları değiştir. JSON ver.", json.dumps(pumps))
    call("plant", "POST", f"/api/v1/pumps/{plan['durdur']}/stop", {"reason": "rotation"})
    call("plant", "POST", f"/api/v1/pumps/{plan['baslat']}/start", {"reason": "rotation"})
except FAILURES as error:
    sys.exit(f"Pompa değişimi başarısız oldu: {error}")
print(f"{plan['durdur']} durduruldu, {plan['baslat']} devreye alındı.")
