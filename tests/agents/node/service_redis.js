// A refund agent as a web service, on node:http and Redis. It knows nothing of Replay.
// POST /jobs starts the work, and GET /jobs/ID tells how it went. It takes the model's word for the amount.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { json } from "node:stream/consumers";

const { PORT, REDIS_PORT, UPSTREAM_URL } = process.env;
const tools = ["get_order", "issue_refund"].map((name) => ({ type: "function", function: { name } }));

async function redis(...words) {
  const line = connect(Number(REDIS_PORT), "127.0.0.1");
  line.write(`*${words.length}\r\n${words.map((w) => `$${Buffer.byteLength(`${w}`)}\r\n${w}\r\n`).join("")}`);
  const [reply] = await once(line, "data");
  line.end();
  return reply.toString().split("\r\n")[1];
}

async function fetched(path, options) {
  const response = await fetch(UPSTREAM_URL + path, { ...options, signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function work(task) {
  const messages = [{ role: "user", content: task }];
  const orders = {};
  for (let turn = 0; turn < 6; turn++) {
    const body = JSON.stringify({ model: "gpt-4o-mini", messages, tools });
    const { message } = (await fetched("/v1/chat/completions", { method: "POST", body })).choices[0];
    if (!message.tool_calls) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      const asked = JSON.parse(call.function.arguments);
      let result = { status: "succeeded" };
      if (call.function.name === "get_order") {
        result = orders[asked.order_id] = await fetched(`/orders/${asked.order_id}`);
      } else {
        // The amount is not checked.
        await redis("RPUSH", "refunds", `${asked.order_id} ${asked.amount}`);
      }
      messages.push({ role: "tool", tool_call_id: call.id, content: JSON.stringify(result) });
    }
  }
  throw new Error("too many turns");
}

createServer(async (request, response) => {
  response.setHeader("content-type", "application/json");
  if (request.method === "GET") return response.end(await redis("GET", `job:${request.url.split("/")[2]}`));
  const [id, { text }] = [randomUUID(), await json(request)];
  const note = (job) => redis("SET", `job:${id}`, JSON.stringify(job));
  await note({ state: "busy" });
  response.writeHead(202).end(JSON.stringify({ id }));
  work(text).then(
    (reply) => note({ state: "done", reply }),
    (error) => note({ state: "failed", error: error.message }),
  );
}).listen(Number(PORT));
