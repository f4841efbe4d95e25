// As service_contexts.py: `node service_contexts.js PORT URL`.
import http from "node:http";

const [port, upstream] = process.argv.slice(2);

function next(then) {
  http.get(`${upstream}/next`, (reply) => reply.on("data", (data) => then(JSON.parse(data).n)));
}

http
  .createServer((request, response) => {
    let body = "";
    request.on("data", (data) => (body += data));
    request.on("end", () =>
      next(async (n) => {
        await fetch(`${upstream}/notes`, { method: "POST", body: JSON.stringify({ ...JSON.parse(body), n }) });
        response.end(JSON.stringify({ n }));
      }),
    );
  })
  .listen(port, "127.0.0.1");
