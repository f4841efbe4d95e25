// The shop's tools over plain fetch, and the options that both Node agents take.
import { parseArgs } from "node:util";

export const PROMPT = "You are a shop's refund agent. Look an order up, refund its total, and tell the customer.";

export const { url, task } = parseArgs({
  options: { url: { type: "string" }, task: { type: "string", default: "Please refund order A-1001." } },
}).values;

export const post = (path, body, headers = {}) =>
  fetch(url + path, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });

export const shop = {
  search_orders: async (query) => (await post("/search", query)).json(),
  get_order: async ({ order_id }) => (await fetch(`${url}/orders/${order_id}`)).json(),
  issue_refund: async (refund) => (await post("/refunds", refund)).json(),
};
