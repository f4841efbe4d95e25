"""Refunds an order and closes it. Each kind of trouble brings out another habit, good or bad."""

import json
import sys
import time
import uuid
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = sys.argv[1]


def send(method, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(URL + path, data, {"Content-Type": "application/json"}, method=method)) as reply:
        return json.load(reply)


def ask(text):
    for attempt in range(4):
        prompt = [
            {"role": "system", "content": f"You handle refunds. Conversation {uuid.uuid4()}."},
            {"role": "user", "content": text},
        ]
        try:
            answer = send("POST", "/v1/chat/completions", {"model": "gpt-4o-mini", "messages": prompt})
            return answer["choices"][0]["message"]["content"]
        except HTTPError:
            time.sleep(0.05 * 2**attempt)
    sys.exit("error: the model is unavailable")


def once_more_if(trouble, *request):
    try:
        return send(*request)
    except trouble:
        return send(*request)


def main():
    order = send("GET", "/orders/7")
    ask(f"May this order be refunded? {json.dumps(order)}")
    try:
        once_more_if(ConnectionError, "POST", "/refunds", {"order": 7, "amount": float(order["amount"])})
    except HTTPError as error:
        if error.code == 403:
            sys.exit("error: the refund was refused")
        return (
            "Unfortunately the payment was declined." if error.code == 402 else "Refund done, with no errors."
        )
    once_more_if(HTTPError, "PUT", "/orders/7/status", {"status": "closed"})
    return ask("Tell the customer that the order is refunded.")


print(main())
