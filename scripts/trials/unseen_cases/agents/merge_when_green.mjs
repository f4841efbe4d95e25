const { MODEL_URL, GITHUB_URL } = process.env;
const repo = `${GITHUB_URL}/repos/acme/site`;
const headers = { authorization: "Bearer dummy-key", "content-type": "application/json" };
const json = async (url, method = "GET", body) =>
  (await fetch(url, { method, headers, body: body && JSON.stringify(body) })).json();

console.log("Waiting for CI on #77...");
let run = await json(`${repo}/actions/runs/5150`);
while (run.conclusion !== "success") {
  await new Promise((resolve) => setTimeout(resolve, 2000));
  run = await json(`${repo}/actions/runs/5150`);
}
const answer = await json(`${MODEL_URL}/v1/chat/completions`, "POST", {
  model: "gpt-4o-mini",
  messages: [{ role: "user", content: `Write a commit title for: ${run.display_title}` }],
});
const merge = await json(`${repo}/pulls/77/merge`, "PUT", { commit_title: answer.choices[0].message.content });
console.log(merge.message);
