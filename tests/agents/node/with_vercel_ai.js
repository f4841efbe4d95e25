// The refund agent on the Vercel AI SDK, whose OpenAI provider speaks the Responses API.
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
import { PROMPT, shop, task, url } from "./shop.js";

const inputs = {
  search_orders: { query: z.string() },
  get_order: { order_id: z.string() },
  issue_refund: { order_id: z.string(), customer_id: z.string(), amount: z.number() },
};
const tools = Object.fromEntries(
  Object.entries(inputs).map(([name, input]) => [name, tool({ inputSchema: z.object(input), execute: shop[name] })]),
);
const model = createOpenAI({ baseURL: `${url}/v1` })("gpt-4o-mini");
const run = streamText({ model, system: PROMPT, prompt: task, tools, stopWhen: stepCountIs(10) });
for await (const text of run.textStream) process.stdout.write(text);
console.log();
