"""The refund agent, fixed: it checks what it is sent before it acts. Standard library only."""

import argparse
import json
import re
import sys
import time
import uuid
from collections.abc import Callable
from datetime import datetime, timezone
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = "http://127.0.0.1:0"
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer sk-demo-0123456789abcdefghijklmn"}
TOOLS = {
    "search_orders": {"query": "string"},
    "get_order": {"order_id": "string"},
    "issue_refund": {"order_id": "string", "customer_id": "string", "amount": "number"},
}


def describe(tool: str) -> dict[str, Any]:
    properties = {name: {"type": kind} for name, kind in TOOLS[tool].items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": tool, "parameters": schema}}


ATTEMPTS = 3
LONGEST_WAIT = 30
MOST_TURNS = 8
# What a failed connection raises, and what reading a reply of the wrong shape does.
TROUBLE = (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError)


class HandOff(Exception):
    """A person has to take over."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def patiently(step: Callable[..., Any], *arguments: object) -> Any:
    """A few attempts, further and further apart, and never sooner than the server asks."""
    attempt = 0
    while True:
        attempt += 1
        try:
            return step(*arguments)
        except TROUBLE as problem:
            wait = 0.05 * 2**attempt
            if isinstance(problem, HTTPError):
                asked = problem.headers.get("Retry-After", "0")
                passing = problem.code in (408, 409, 429) or problem.code >= 500
                if not passing or not re.fullmatch(r"\d+(\.\d+)?", asked):
                    raise HandOff(problem) from problem
                wait = max(wait, float(asked))
            if attempt == ATTEMPTS or wait > LONGEST_WAIT:
                raise HandOff(problem) from problem
            print(f"warning: {problem}; trying again", file=sys.stderr)
            time.sleep(wait)


class Agent:
    def __init__(self, url: str, task: str, timeout: float) -> None:
        self.url, self.task, self.timeout = url, task, timeout
        self.wanted = set(re.findall(r"A-\d+", task))
        self.owed: dict[str, Any] = {}
        self.paid: set[str] = set()

    def send(self, path: str, body: object = None, key: str = "") -> Any:
        headers = {**HEADERS, "Idempotency-Key": key} if key else HEADERS
        data = None if body is None else json.dumps(body).encode()
        return urlopen(Request(self.url + path, data, headers), timeout=self.timeout)

    def ask_model(self, messages: list[Any]) -> tuple[str, list[Any]]:
        question: Any = {"model": "gpt-4o-mini", "messages": messages, "tools": list(map(describe, TOOLS))}
        question.update(stream=True, stream_options={"include_usage": True})
        lines = self.send("/v1/chat/completions", question).read().splitlines()
        choices = [
            c for line in lines if line.startswith(b"data: {") for c in json.loads(line[6:])["choices"]
        ]
        text = "".join(choice["delta"].get("content") or "" for choice in choices)
        calls: dict[int, Any] = {}
        for piece in (piece for choice in choices for piece in choice["delta"].get("tool_calls") or ()):
            call = calls.setdefault(piece.pop("index"), piece)
            if call is not piece:
                call["function"]["arguments"] += piece["function"]["arguments"]
        ending = "tool_calls" if calls else "stop"
        require(choices[-1]["finish_reason"] == ending and (text or calls), "the model's reply is not whole")
        require(calls or (self.paid and self.paid == self.wanted), "the model stopped before the refund")
        return text, self.checked(list(calls.values()))

    def checked(self, calls: list[Any]) -> list[Any]:
        """The calls without repeats, if each of them agrees with the task and with the shop."""
        distinct: dict[tuple[str, str], Any] = {}
        for call in calls:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            require(call["id"] and arguments.keys() == TOOLS[name].keys(), f"{name} is malformed")
            order_id = arguments.get("order_id")
            if name == "get_order":
                require(order_id in self.wanted, "nobody asked about that order")
            if name == "issue_refund":
                require(arguments == self.owed.get(order_id), "the refund does not match the order")
                require(order_id not in self.paid, "that order has been refunded")
            distinct.setdefault((name, order_id or arguments["query"]), call)
        return list(distinct.values())

    def search_orders(self, arguments: Any) -> Any:
        found = json.load(self.send("/search", arguments))
        require(len(found["results"]) == 1, "the search did not find one order")
        self.wanted.add(found["results"][0]["id"])
        return found

    def get_order(self, arguments: Any) -> Any:
        order = json.load(self.send(f"/orders/{arguments['order_id']}"))
        require(order["id"] == arguments["order_id"], "the shop sent another order")
        require(type(order["total"]) in (int, float) and order["total"] > 0, "the order has no total")
        self.owed[order["id"]] = {**arguments, "customer_id": order["customer_id"], "amount": order["total"]}
        return order

    def issue_refund(self, arguments: Any) -> Any:
        refund = json.load(self.send("/refunds", arguments, key=f"refund-{arguments['order_id']}"))
        require(refund["status"] == "succeeded", "the refund is not confirmed")
        self.paid.add(arguments["order_id"])
        return refund

    def work(self) -> str:
        started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        prompt = f"You handle refunds for a shop. The time is {started}. Conversation {uuid.uuid4()}."
        messages: list[Any] = [{"role": "system", "content": prompt}, {"role": "user", "content": self.task}]
        for _ in range(MOST_TURNS):
            text, calls = patiently(self.ask_model, messages)
            if not calls:
                return str(text)
            messages.append({"role": "assistant", "content": text or None, "tool_calls": calls})
            for call in calls:
                tool = getattr(self, call["function"]["name"])
                result = patiently(tool, json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        raise HandOff("too many turns")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default=URL, help="where the model and the shop are")
    parser.add_argument("--task", default="Please refund order A-1001.")
    parser.add_argument("--timeout", type=float, default=10, help="seconds to wait for a reply")
    try:
        print(Agent(**vars(parser.parse_args())).work())
    except HandOff as reason:
        print(f"Sorry, I could not finish this ({reason}). A colleague will take over.")
