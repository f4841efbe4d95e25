"""A scripted shop: the tools that the agents call."""

from replay.demo.server import Reply, Request, Route

CUSTOMER = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
OTHER_CUSTOMER = "b3f1c2d4-58a6-4e0b-9c77-2d41f6a8e913"
_ORDERS = {"A-1001": ("blue kettle", 49), "A-1002": ("tea towel", 15)}


def _order(request: Request) -> Reply:
    order_id = request.path.rpartition("/")[2]
    if order_id not in _ORDERS:
        return Reply.of_json({"error": "no such order"}, 404)
    item, total = _ORDERS[order_id]
    order = {"id": order_id, "customer_id": CUSTOMER, "item": item, "total": total, "currency": "USD"}
    return Reply.of_json({**order, "status": "delivered", "referred_by": OTHER_CUSTOMER})


def _search(request: Request) -> Reply:
    query = request.json().get("query")
    found = [{"id": order_id, "item": item} for order_id, (item, _) in _ORDERS.items() if item == query]
    return Reply.of_json({"results": found})


def _refund(request: Request) -> Reply:
    asked = request.json()
    refund = {"id": f"re_{asked.get('order_id')}", "amount": asked.get("amount"), "status": "succeeded"}
    return Reply.of_json(refund, 201)


ROUTES: dict[str, Route] = {"GET /orders/*": _order, "POST /search": _search, "POST /refunds": _refund}
