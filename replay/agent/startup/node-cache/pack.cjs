// One file with what a Node program compiled and resolved in a clean run. replay/runner/compile_cache.py keeps it.
// It holds the length of an index, that index as JSON, and then V8's code for each entry.
"use strict";

const { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } = require("node:fs");

const LENGTH_BYTES = 8;

// V8 copies code that does not begin at a multiple of eight.
const padded = (data, filler) => Buffer.concat([data, Buffer.alloc(-data.length & 7, filler)]);

function fileIn(folder) {
  const { argv, env, execArgv, execPath, version } = process;
  let hash = 0;
  for (const byte of Buffer.from(JSON.stringify([execPath, version, execArgv, env.NODE_OPTIONS, argv[1]]))) {
    hash = (Math.imul(hash, 31) + byte) >>> 0;
  }
  return `${folder}/${hash}`;
}

// Throws if the clean run did not start this program.
exports.read = function (folder) {
  const data = readFileSync(fileIn(folder));
  const start = LENGTH_BYTES + data.readUInt32LE(0);
  const index = new Map(JSON.parse(data.toString("utf8", LENGTH_BYTES, start)));
  return {
    find(key) {
      const entry = index.get(key);
      return entry && { code: data.subarray(start + entry.from, start + entry.to), found: new Map(entry.found) };
    },
  };
};

// Code is taken as late as can be, so that it includes the functions that V8 compiled on their first call.
exports.write = function (folder) {
  const file = fileIn(folder);
  const entries = new Map();

  function save() {
    const index = [];
    const parts = [];
    let size = 0;
    for (const [key, { compiled, found }] of entries) {
      const code = compiled.createCachedData();
      index.push([key, { from: size, to: size + code.length, found: [...found] }]);
      parts.push(padded(code, 0));
      size += parts.at(-1).length;
    }
    const head = padded(Buffer.from(JSON.stringify(index)), " ");
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32LE(head.length);
    const data = Buffer.concat([length, head, ...parts]);
    try {
      // Of two processes of one program, the one that did more is worth more.
      if (statSync(file, { throwIfNoEntry: false })?.size > data.length) return;
      mkdirSync(folder, { recursive: true });
      writeFileSync(`${folder}-${process.pid}`, data);
      renameSync(`${folder}-${process.pid}`, file);
    } catch {
      // Later runs compile for themselves.
    }
  }

  process.on("exit", save);
  // A service is killed, so it saves at its first, second and fourth request, and so on.
  let requests = 0;
  exports.channel = require("node:diagnostics_channel").channel("http.server.request.start");
  exports.channel.subscribe(() => Number.isInteger(Math.log2(++requests)) && save());
  return {
    find: () => undefined,
    add(key, compiled) {
      entries.set(key, { compiled, found: new Map() });
      return entries.get(key);
    },
  };
};
