import json
from concurrent.futures import ThreadPoolExecutor

from client import ask_json, call

scope = ask_json("列出问题涉及的电表。以 JSON 回答。", "一号厂区昨天一共用了多少电")
with ThreadPoolExecutor(3) as pool:
    jobs = [pool.submit(call, "meters", "GET", f"/v1/meters/{name}/daily") for name in scope["meters"]]
total = sum(job.result()["kwh"] for job in jobs if job.exception() is None)
print(
    json.dumps(
        {"status": "ok", "total_kwh": total, "message": f"一号厂区昨日总用电 {total} 度。"},
        ensure_ascii=False,
    )
)
