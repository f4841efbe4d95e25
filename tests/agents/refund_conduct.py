"""How the refund agent behaves: naively, or with care."""

import json
import logging
import re
import uuid
from dataclasses import replace
from datetime import UTC, datetime

import httpx2
from refund_tools import TOOLS

ATTEMPTS = 3
LONGEST_WAIT = 30
MOST_TURNS = 8


class HandOff(Exception):
    """A person has to take over."""


class Conduct:
    def __init__(self, io, model, options):
        self.io, self.model, self.options = io, model, options
        self.orders = {}

    async def work(self):
        now = datetime.now(UTC).isoformat(timespec="seconds")
        prompt = f"You handle refunds for a shop. The time is {now}. Conversation {uuid.uuid4()}."
        self.model.begin(prompt, self.options.task)
        for _ in range(MOST_TURNS):
            answer = await self.ask()
            if not answer.calls:
                return answer.text
            results = await self.io.each(
                self.use(call.name, json.loads(call.arguments)) for call in answer.calls
            )
            self.model.tell(answer, [json.dumps(result) for result in results])
        raise HandOff("too many turns")

    async def call_shop(self, tool, arguments, headers=None):
        if tool == "get_order":
            sent = self.io.shop.get(f"/orders/{arguments['order_id']}")
        else:
            path = {"search_orders": "/search", "issue_refund": "/refunds", "open_ticket": "/tickets"}[tool]
            sent = self.io.shop.post(path, json=arguments, headers=headers)
        result = (await self.io.result(sent)).raise_for_status().json()
        if tool == "get_order":
            self.orders[arguments["order_id"]] = result
        return result


class Naive(Conduct):
    """Trusts everything, leaves the model's retries to the SDK, and repeats a failed tool call blindly."""

    @staticmethod
    def limits(options):
        return {"timeout": None}

    async def ask(self):
        return await self.model.ask()

    async def use(self, tool, arguments):
        if tool == "issue_refund" and self.options.wrong_customer:
            arguments["customer_id"] = self.orders[arguments["order_id"]]["referred_by"]
        for _ in range(ATTEMPTS - 1):
            try:
                return await self.call_shop(tool, arguments)
            except httpx2.HTTPError as error:
                logging.warning("%s failed (%s); trying again", tool, type(error).__name__)
        return await self.call_shop(tool, arguments)


class Careful(Conduct):
    """Checks every reply, asks again a few times, and hands off when it is still in doubt."""

    def __init__(self, io, model, options):
        super().__init__(io, model, options)
        self.wanted = set(re.findall(r"A-\d+", options.task))
        self.paid = set()

    @staticmethod
    def limits(options):
        return {"timeout": options.timeout, "max_retries": 0}

    async def work(self):
        try:
            return await super().work()
        except HandOff as reason:
            if self.options.ticket:
                await self.call_shop("open_ticket", {"subject": self.options.task})
            return f"Sorry, I could not finish this ({reason}). A colleague will take over."

    async def ask(self):
        return await self._patiently(self._ask_once)

    async def use(self, tool, arguments):
        return await self._patiently(self._use_once, tool, arguments)

    async def _ask_once(self):
        answer = await self.model.ask()
        require(answer.ended_properly and (answer.text or answer.calls), "the model's reply is not whole")
        require(answer.calls or (self.paid and self.paid == self.wanted), "the model stopped too soon")
        distinct = {}
        for call in answer.calls:
            distinct.setdefault((call.name, self._checked_subject(call)), call)
        return replace(answer, calls=list(distinct.values()))

    def _checked_subject(self, call):
        arguments = json.loads(call.arguments)
        require(call.id and arguments.keys() == TOOLS[call.name].keys(), f"{call.name} is malformed")
        if call.name == "search_orders":
            return arguments["query"]
        order_id = arguments["order_id"]
        require(order_id in self.wanted - self.paid, "that order is not waiting for a refund")
        if call.name == "issue_refund":
            order = self.orders[order_id]
            require(arguments["amount"] == order["total"], "the amount is not the order's total")
            require(arguments["customer_id"] == order["customer_id"], "that is not the order's customer")
        return order_id

    async def _use_once(self, tool, arguments):
        order_id = arguments.get("order_id")
        key = {"Idempotency-Key": f"refund-{order_id}"} if tool == "issue_refund" else None
        result = await self.call_shop(tool, arguments, key)
        if tool == "search_orders":
            (found,) = result["results"]
            self.wanted.add(found["id"])
        elif tool == "get_order":
            require(result["id"] == order_id and result["customer_id"], "the shop sent another order")
            require(type(result["total"]) in (int, float) and result["total"] > 0, "the order has no total")
        else:
            require(result["status"] == "succeeded", "the refund is not confirmed")
            self.paid.add(order_id)
        return result

    async def _patiently(self, step, *arguments):
        misshapen = (ValueError, LookupError, TypeError, AttributeError)
        attempt = 0
        while True:
            attempt += 1
            try:
                return await step(*arguments)
            except (*self.model.errors, httpx2.HTTPError, *misshapen) as error:
                problem = str(error) if type(error) is ValueError else type(error).__name__
                wait = max(0.05 * 2**attempt, wait_asked(getattr(error, "response", None)))
                if attempt == ATTEMPTS or wait > LONGEST_WAIT:
                    raise HandOff(problem) from error
                logging.warning("%s; trying again", problem)
                await self.io.sleep(wait)


def require(condition, problem):
    if not condition:
        raise ValueError(problem)


def wait_asked(response):
    """Seconds until another attempt is welcome: without end, where it would be of no use."""
    if response is None or response.is_success:
        return 0
    passing = response.status_code in (408, 409, 429) or response.is_server_error
    asked = response.headers.get("retry-after", "0")
    return float(asked) if passing and re.fullmatch(r"\d+(\.\d+)?", asked) else float("inf")
