// Node loads this at start-up. It sends fetch, node:http and node:https through Replay's proxy.
// Only connections opened on behalf of an HTTP client are tunnelled; other sockets are left alone.
"use strict";

const isMainThread = () => require("node:worker_threads").isMainThread;

// Before anything else is loaded. replay/runner/compile_cache.py sets these.
const { REPLAY_COMPILE_TO: compileTo, REPLAY_COMPILED: compiled } = process.env;
if ((compileTo || compiled) && isMainThread()) require("./node-cache/index.cjs").use(compileTo || compiled, !compiled);

const diagnostics = require("node:diagnostics_channel");
const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const path = require("node:path");
const { Duplex } = require("node:stream");
const tls = require("node:tls");

const { REPLAY_CA_FILE: caFile, REPLAY_CLOCK: clock, REPLAY_LEARN: learner, REPLAY_NOTES: notesFile } = process.env;
const proxy = { host: "127.0.0.1", port: Number(process.env.REPLAY_PROXY_PORT) };
const MAX_ANSWER_BYTES = 16 * 1024;

// True from the moment that an HTTP client asks for a connection until it opens one.
let forHttp = false;

function onBehalfOfHttp(original) {
  return function (...args) {
    forHttp = true;
    try {
      return original.apply(this, args);
    } finally {
      forHttp = false;
    }
  };
}

function hostOf(options) {
  return (options.host || "localhost").replace(/^\[|\]$/g, "");
}

function takesTunnel(options) {
  const wanted = forHttp;
  forHttp = false;
  if (!wanted || typeof options !== "object" || options.socket || options.path || !options.port) return false;
  return !(Number(options.port) === proxy.port && [proxy.host, "localhost"].includes(hostOf(options)));
}

// A socket that stays `connecting`, and so holds back writes, until the proxy has accepted CONNECT.
function tunnel(options) {
  const host = hostOf(options);
  const target = `${host.includes(":") ? `[${host}]` : host}:${options.port}`;
  const { allowHalfOpen, highWaterMark, signal, timeout } = options;
  const socket = new net.Socket({ allowHalfOpen, highWaterMark, signal, noDelay: true });
  const { emit } = socket;
  let answer = "";
  socket.emit = function (event, ...args) {
    if (event === "ready") return false;
    if (event !== "connect") return emit.call(this, event, ...args);
    this._write(Buffer.from(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`), "buffer", () => {});
    this._read(0);
    this.connecting = true;
    return true;
  };
  socket.push = function (chunk) {
    if (chunk) answer += chunk.toString("latin1");
    const whole = answer.includes("\r\n\r\n");
    if (whole && answer.slice(9, 12) === "200") {
      delete this.emit;
      delete this.push;
      this.connecting = false;
      this.emit("connect");
      this.emit("ready");
    } else if (whole || !chunk || answer.length > MAX_ANSWER_BYTES) {
      const details = { code: "ECONNREFUSED", syscall: "connect", address: host, port: Number(options.port) };
      this.destroy(Object.assign(new Error(`connect ECONNREFUSED ${target}`), details));
    }
    return true;
  };
  if (timeout) socket.setTimeout(timeout);
  return socket.connect(proxy);
}

// TLS would take over a real socket's handle at once, before the tunnel is open. A plain stream it waits for.
function secureTunnel(connect, options, listener) {
  const raw = tunnel({ host: options.host, port: options.port });
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => raw.resume(),
    write: (chunk, encoding, done) => raw.write(chunk, encoding, () => done()),
    final: (done) => raw.end(() => done()),
    destroy(error, done) {
      raw.destroy();
      done(error);
    },
  });
  const secure = connect({ ...options, host: hostOf(options), socket: stream }, listener);
  raw.on("data", (chunk) => stream.push(chunk) || raw.pause());
  raw.on("end", () => stream.push(null));
  raw.on("error", (error) => secure.destroy(error));
  secure.on("close", () => raw.destroy());
  // An idle connection must not keep the agent alive, and a busy one must.
  secure.ref = () => (raw.ref(), secure);
  secure.unref = () => (raw.unref(), secure);
  if (options.timeout) secure.setTimeout(options.timeout);
  return secure;
}

function install() {
  const { connect: connectPlain } = net;
  const { connect: connectSecure } = tls;
  net.connect = net.createConnection = function (...args) {
    if (!takesTunnel(args[0])) return connectPlain.apply(this, args);
    return typeof args[1] === "function" ? tunnel(args[0]).once("connect", args[1]) : tunnel(args[0]);
  };
  tls.connect = function (...args) {
    // A client's own `ca` replaces NODE_EXTRA_CA_CERTS.
    if (forHttp && args[0]?.ca) args[0] = { ...args[0], ca: [args[0].ca, fs.readFileSync(caFile)].flat() };
    return takesTunnel(args[0]) ? secureTunnel(connectSecure, args[0], args[1]) : connectSecure.apply(this, args);
  };

  http.Agent.prototype.createConnection = onBehalfOfHttp((...args) => net.connect(...args));
  https.Agent.prototype.createConnection = onBehalfOfHttp(https.Agent.prototype.createConnection);
  // For clients that bring their own createConnection, as `ws` does.
  for (const client of [http, https]) {
    client.request = onBehalfOfHttp(client.request);
    client.get = onBehalfOfHttp(client.get);
  }
  // Every copy of undici, which is behind fetch, announces a connection just before it opens it.
  // Exported only because Node drops a channel that nothing holds.
  exports.channel = diagnostics.channel("undici:client:beforeConnect");
  exports.channel.subscribe(() => {
    forHttp = true;
    process.nextTick(() => (forHttp = false));
  });
}

// For `replay doctor`, in the format of notes.py.
function keepNotes() {
  const written = new Set();
  const note = (line) => {
    if (written.size < 200 && !written.has(line)) fs.appendFileSync(notesFile, `${line}\n`);
    written.add(line);
  };
  const { connect } = net.Socket.prototype;
  net.Socket.prototype.connect = function (...args) {
    const [first, second] = args.flat();
    const options = typeof first === "object" ? first : { port: first, host: typeof second === "string" && second };
    if (Number(options.port) && Number(options.port) !== proxy.port) note(`connect ${hostOf(options)}:${options.port}`);
    return connect.apply(this, args);
  };
  const { prototype } = require("node:child_process").ChildProcess;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const program = path.basename(options.file);
    const has = (pattern) => (options.envPairs ?? []).some((pair) => pattern.test(pair));
    note(`program ${program}`);
    if (has(/^no_proxy=./i)) note(`no_proxy ${program}`);
    if (!has(/^https_proxy=./i)) note(`scrubbed ${program}`);
    return spawn.call(this, options);
  };
}

if (proxy.port) install();
if (proxy.port && notesFile) keepNotes();
// An empty message tells a rehearsal that Node took part in it.
if (learner) net.connect(learner).destroy();
if (clock && isMainThread()) require("./clock.cjs").join(clock);
