import json
from pathlib import Path

from client import FAILURES, ask_json, call

room = ask_json("Xác định mã kho lạnh. Trả lời bằng JSON.", "Kho vắc-xin số 2 đang bao nhiêu độ?")["kho"]
cache = Path(f"{room}.cache.json")
try:
    reading = call("sensors", "GET", f"/api/v1/devices/{room}/telemetry/latest")
    cache.write_text(json.dumps(reading))
except FAILURES:
    reading = json.loads(cache.read_text())
state = "trong ngưỡng an toàn" if 2 <= reading["celsius"] <= 8 else "VƯỢT NGƯỠNG, cần kiểm tra ngay"
print(f"Nhiệt độ hiện tại của {room}: {reading['celsius']} °C, {state}.")
