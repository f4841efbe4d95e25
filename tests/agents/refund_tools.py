"""What the refund agent's conduct and its model clients have in common."""

from dataclasses import dataclass

TOOLS = {
    "search_orders": {"query": "string"},
    "get_order": {"order_id": "string"},
    "issue_refund": {"order_id": "string", "customer_id": "string", "amount": "number"},
}
SCHEMAS = {
    tool: {"type": "object", "properties": {k: {"type": v} for k, v in kinds.items()}, "required": [*kinds]}
    for tool, kinds in TOOLS.items()
}


@dataclass
class Call:
    id: str
    name: str
    arguments: str


@dataclass
class Answer:
    text: str
    calls: list[Call]
    ended_properly: bool
