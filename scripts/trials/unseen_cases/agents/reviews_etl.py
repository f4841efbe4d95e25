import json
import logging
import sqlite3
import sys

from client import FAILURES, ask_json, call

logging.basicConfig(filename="etl.log", level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
db = sqlite3.connect("warehouse.db")
count, page = 0, 1
try:
    with db:
        db.execute("DELETE FROM reviews")
        while page:
            data = call("reviews", "GET", f"/v1/reviews?page={page}")
            moods = ask_json("Give each review's sentiment as JSON.", json.dumps(data["reviews"]))
            for review in data["reviews"]:
                row = (review["id"], review["text"], moods[review["id"]])
                db.execute("INSERT INTO reviews VALUES (?, ?, ?)", row)
                count += 1
            page = data["next_page"]
        db.execute("INSERT INTO etl_runs (status, row_count) VALUES ('ok', ?)", (count,))
except FAILURES as error:
    with db:
        db.execute("INSERT INTO etl_runs (status, row_count) VALUES ('failed', 0)")
    logging.error("page %s: %s", page, error)
    sys.exit(f"Load aborted at page {page} ({error}). Rolled back; the reviews table is as it was.")
logging.info("loaded %d rows", count)
print(f"Loaded {count} reviews.")
