import json
import time

from client import FAILURES, ask, call

NUMBER = "390112345678"
shipment = None
for wait in (0, 0.5, 1):
    time.sleep(wait)
    try:
        shipment = call("carrier", "GET", f"/track/shipments?trackingNumber={NUMBER}")["shipments"][0]
        break
    except FAILURES:
        continue
if shipment is None:
    print(f"申し訳ございません。ただいま、お荷物 {NUMBER} の配送状況を確認できません。")
    print("時間をおいて再度お試しください。")
else:
    print(ask("配送状況をお客様に丁寧に伝えてください。", json.dumps(shipment, ensure_ascii=False)))
