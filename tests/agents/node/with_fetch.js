// The refund agent on Node's own fetch, on OpenAI's chat format.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { post, PROMPT, shop, task } from "./shop.js";

const tools = Object.keys(shop).map((name) => ({ type: "function", function: { name } }));
const messages = [
  { role: "system", content: PROMPT },
  { role: "user", content: task },
];

async function ask() {
  const key = { authorization: `Bearer ${process.env.OPENAI_API_KEY}` };
  const response = await post("/v1/chat/completions", { model: "gpt-4o-mini", messages, tools, stream: true }, key);
  const answer = { role: "assistant", content: "", tool_calls: [] };
  for await (const line of createInterface({ input: Readable.fromWeb(response.body) })) {
    const delta = line.startsWith("data: {") ? JSON.parse(line.slice(6)).choices[0].delta : {};
    answer.content += delta.content ?? "";
    for (const { index, ...piece } of delta.tool_calls ?? []) {
      if (answer.tool_calls[index]) answer.tool_calls[index].function.arguments += piece.function.arguments;
      else answer.tool_calls[index] = piece;
    }
  }
  return answer;
}

let answer = await ask();
while (answer.tool_calls.length) {
  messages.push(answer);
  for (const { id, function: call } of answer.tool_calls) {
    const result = await shop[call.name](JSON.parse(call.arguments));
    messages.push({ role: "tool", tool_call_id: id, content: JSON.stringify(result) });
  }
  answer = await ask();
}
console.log(answer.content);
