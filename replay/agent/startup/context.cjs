// While a service is recorded: each of its requests says which inbound request it is made for, as in context.py.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const diagnostics = require("node:diagnostics_channel");
const http = require("node:http");
const https = require("node:https");

const HEADER = "replay-context";
const current = new AsyncLocalStorage();

for (const { prototype } of [http.Server, https.Server]) {
  const { emit } = prototype;
  prototype.emit = function (event, request, ...rest) {
    const number = event === "request" && request.headers[HEADER];
    if (!/^\d+$/.test(number)) return emit.apply(this, arguments);
    // The events of the body come from the connection, which is older than the request.
    const tell = request.emit;
    request.emit = (...args) => current.run(number, () => tell.apply(request, args));
    return current.run(number, () => emit.call(this, event, request, ...rest));
  };
}

for (const client of [http, https]) {
  const { request } = client;
  client.request = function (...args) {
    const made = request.apply(this, args);
    if (current.getStore() && !made.headersSent) made.setHeader(HEADER, current.getStore());
    return made;
  };
  client.get = (...args) => client.request(...args).end();
}

// Exported only because Node drops a channel that nothing holds.
exports.channel = diagnostics.channel("undici:request:create");
exports.channel.subscribe(({ request }) => current.getStore() && request.addHeader(HEADER, current.getStore()));
