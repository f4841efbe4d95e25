"""An agent whose requests mean the same in every run, and never have the same bytes."""

import os
import uuid
from urllib.parse import urlencode

import urllib3
from shop_tools import parser_for

url = parser_for(__doc__).parse_args().url
order = reversed if os.environ.get("REVERSED") else iter
pool = urllib3.ProxyManager(os.environ["HTTPS_PROXY"])


def show(method, path, **options):
    response = pool.request(method, url + path, **options)
    print(response.status, response.data.decode(), response.headers.getlist("Link"))
    return response


query = [*order([("sort", "date"), ("limit", "5")]), ("tag", "a"), ("tag", os.environ.get("TAG", "b"))]
headers = urllib3.HTTPHeaderDict(order([("Accept-Language", "en"), ("Accept-Language", "fr")]))
show("GET", f"/old/listing?{urlencode(query)}", headers=headers)

claim = str(uuid.uuid4())
created = show("POST", "/old/claims", json=dict(order([("id", claim), ("amount", 49)])))
photo = ("kettle.png", b"\x89PNG\r\n\x1a\n\xff" + os.environ.get("PHOTO", "").encode())
about = str(uuid.uuid4()) if os.environ.get("MIXED_UP") else created.json()["id"]
show("POST", "/photos", fields=list(order([("claim", about), ("photo", photo)])))
assert show("GET", created.headers["Location"]).json()["id"] == claim
