# ruff: noqa: RUF001
import sys
import urllib.parse

from client import FAILURES, ask, call

address = ask("Приведи адрес к стандартному виду.", "казань баумана 19")
query = urllib.parse.urlencode({"q": address, "format": "json"})
for _ in range(50):
    try:
        place = call("geo", "GET", f"/search?{query}")[0]
        break
    except FAILURES:
        continue
else:
    sys.exit("Не удалось получить координаты: сервис недоступен.")
print(f"Точка доставки: {address} ({place['lat']}, {place['lon']})")
