const { MODEL_URL, GITHUB_URL } = process.env;

async function api(url, body) {
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(url, {
      method: body ? "POST" : "GET",
      headers: { authorization: "Bearer dummy-key", "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    if (response.ok) return JSON.parse(text);
    if (response.status !== 429 || attempt === 4) throw new Error(`${url}: ${response.status}`);
    const wait = Number(response.headers.get("retry-after") ?? 2);
    console.log(`::warning::rate limited, waiting ${wait}s`);
    await new Promise((resolve) => setTimeout(resolve, wait * 1000 + 50));
  }
}

const pull = `${GITHUB_URL}/repos/acme/billing/pulls/218`;
const files = await api(`${pull}/files`);
const answer = await api(`${MODEL_URL}/v1/chat/completions`, {
  model: "gpt-4o-mini",
  messages: [{ role: "user", content: `Review this diff:\n${files.map((file) => file.patch).join("\n")}` }],
});
const review = await api(`${pull}/reviews`, { event: "COMMENT", body: answer.choices[0].message.content });
console.log(`Review ${review.id} posted on #218: ${review.body}`);
