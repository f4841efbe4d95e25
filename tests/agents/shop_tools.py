"""The shop's tools as plain functions over HTTP, and the options that every client's agent takes."""

import argparse

PROMPT = "You are a shop's refund agent. Look an order up, refund its total, and tell the customer."


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--url", required=True, help="where the model and the shop are")
    parser.add_argument("--task", default="Please refund order A-1001.")
    return parser


def tools_at(url):
    import httpx2

    shop = httpx2.Client(base_url=url, timeout=30)

    def search_orders(query: str) -> str:
        """Find orders by the name of their item."""
        return shop.post("/search", json={"query": query}).text

    def get_order(order_id: str) -> str:
        """Look up one order."""
        return shop.get(f"/orders/{order_id}").text

    def issue_refund(order_id: str, customer_id: str, amount: int) -> str:
        """Pay an amount back to a customer."""
        refund = {"order_id": order_id, "customer_id": customer_id, "amount": amount}
        return shop.post("/refunds", json=refund).text

    return [search_orders, get_order, issue_refund]
