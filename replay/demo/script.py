"""What the scripted model says, in no provider's format. It depends on the conversation alone."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    fragments: tuple[str, ...]

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)


@dataclass(frozen=True)
class Turn:
    deltas: tuple[str, ...] = ()
    calls: tuple[Call, ...] = ()

    @property
    def text(self) -> str:
        return "".join(self.deltas)

    @property
    def tokens(self) -> int:
        return len(self.deltas) + sum(len(call.fragments) for call in self.calls)


@dataclass(frozen=True)
class ToolResult:
    tool: str
    content: str


DRAFT = """\
Our returns policy
You can retrun any item within 30 days.
We pay for the postage.
Refunds reach your card within five days.
Gift cards cannot be returned.
"""

type Script = Callable[[str, Sequence[ToolResult]], Turn]


def say(text: str) -> Turn:
    return Turn(deltas=tuple(re.findall(r"\s*\S+", text)))


def ask_for(tool: str, *each: dict[str, Any]) -> Turn:
    """One call for each set of arguments. As from a real tokenizer, a number is a fragment of its own."""
    calls = []
    for number, arguments in enumerate(each, 1):
        text = json.dumps(arguments, separators=(",", ":"))
        fragments = re.split(r'(?<=":)(-?[\d.]+|"[^"\\]*")', text)
        calls.append(Call(f"{tool}_{number}", tool, tuple(filter(None, fragments))))
    return Turn(calls=tuple(calls))


def refund(task: str, results: Sequence[ToolResult]) -> Turn:
    """Looks up the orders that the task names, or else searches for one; refunds them; says so."""
    try:
        return _refund_step(task, results)
    except (ValueError, LookupError, TypeError):
        return say("Sorry, I could not read what the shop sent.")


def _refund_step(task: str, results: Sequence[ToolResult]) -> Turn:
    def answers(tool: str) -> list[Any]:
        return [json.loads(result.content) for result in results if result.tool == tool]

    orders = answers("get_order")
    if answers("issue_refund"):
        paid = " and ".join(f"${order['total']} for order {order['id']}" for order in orders)
        return say(f"I have refunded {paid}. The money will reach your card within five days.")
    if orders:
        owed = [{"order_id": o["id"], "customer_id": o["customer_id"], "amount": o["total"]} for o in orders]
        return ask_for("issue_refund", *owed)
    ids = re.findall(r"A-\d+", task) or [found["results"][0]["id"] for found in answers("search_orders")]
    if ids:
        return ask_for("get_order", *({"order_id": order_id} for order_id in ids))
    return ask_for("search_orders", {"query": "blue kettle"})


def proofread(task: str, results: Sequence[ToolResult]) -> Turn:
    """Gives back the text that it was sent, with the draft's typo mended."""
    return say(task.replace("retrun", "return"))
