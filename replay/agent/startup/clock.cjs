// Node's half of the virtual clock. The other is replay/runner/node_clock.py.
// Virtual time is real time plus an offset, which Replay keeps in a file and raises while every thread sleeps.
// All of Node's timers, its own included, hold their times in two properties. Those are shifted as they are read.
"use strict";

const { openSync, readSync, writeSync } = require("node:fs");
const net = require("node:net");
const { clearTimeout, setTimeout } = require("node:timers");

// Timers count whole milliseconds, so a jump to the very moment could fall short.
const ROUNDING = 2;
const realTime = process.hrtime.bigint;
const page = new Float64Array(1);
const timers = new Set();
let file, line, base, looker;
// In milliseconds. Replay has been told that no timer is due before `promised`.
let shift = 0;
let promised = Infinity;
let pruneAt = 1024;

// Read each time, since another process of the agent's may hear of a jump first.
function offset() {
  try {
    readSync(file, page, 0, page.byteLength, 0);
  } catch {
    line.destroy(); // The agent has closed descriptors that it did not open.
  }
  return (shift = Math.floor(page[0] * 1000));
}

function promise(due) {
  promised = due;
  try {
    writeSync(line._handle.fd, new Float64Array([line._handle.fd, (base + due + ROUNDING) / 1000]));
  } catch {
    line.destroy(); // Time then stays real.
  }
}

const STORED = Symbol("virtual time");
const dueOf = (timer) => timer[STORED] + timer._idleTimeout;

function prune() {
  for (const timer of timers) if (timer._destroyed || !(timer._idleTimeout >= 0)) timers.delete(timer);
  pruneAt = 1024 + 2 * timers.size;
}

function shifted(prototype, name, onSet) {
  Object.defineProperty(prototype, name, {
    configurable: true,
    get() {
      return typeof this[STORED] === "number" ? this[STORED] - shift : this[STORED];
    },
    set(value) {
      this[STORED] = typeof value === "number" ? value + onSet.call(this, value) : value;
    },
  });
}

function armed(start) {
  const due = start + offset() + this._idleTimeout;
  if (this._onTimeout !== look) {
    if (timers.size >= pruneAt) prune();
    timers.add(this);
    if (due < promised) promise(due);
  }
  return shift;
}

function woken() {
  offset();
  promised = -Infinity;
  // A new timer makes the event loop look at the others, whose time it had worked out before the jump.
  // With the shortest delay that `setTimeout` allows, each jump would take a millisecond.
  (looker ??= Object.assign(setTimeout(look, 1).unref(), { _idleTimeout: 0 })).refresh();
}

function look() {
  prune();
  let first = Infinity;
  for (const timer of timers) first = Math.min(first, dueOf(timer));
  promise(first);
}

// False if this version of Node keeps its timers in another way.
function shiftTimers() {
  const probe = setTimeout(look, 1);
  const { _idlePrev: list, _idleStart: start } = probe;
  base = Number(realTime()) / 1e6 - start;
  clearTimeout(probe);
  if (typeof start !== "number" || list?.expiry !== start + 1 || probe._destroyed !== true) return false;
  shifted(Object.getPrototypeOf(probe), "_idleStart", armed);
  shifted(Object.getPrototypeOf(list), "expiry", () => shift);
  const second = setTimeout(look, 1);
  const holds = STORED in second && STORED in second._idlePrev;
  clearTimeout(second);
  return holds;
}

function shiftClocks() {
  const RealDate = Date;
  const { now: realNow } = Date;
  Date.now = function now() {
    return realNow() + offset();
  };
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    apply: () => new RealDate(realNow() + offset()).toString(),
    construct: (kind, given, target) => Reflect.construct(kind, given.length ? given : [realNow() + offset()], target),
  });

  const performance = Object.getPrototypeOf(require("node:perf_hooks").performance);
  const { now: sinceStart } = performance;
  performance.now = function now() {
    return sinceStart.call(this) + offset();
  };
  const { uptime: realUptime } = process;
  process.uptime = () => realUptime() + offset() / 1000;
  const bigint = () => realTime() + BigInt(offset()) * 1_000_000n;
  process.hrtime = function hrtime([seconds, nanoseconds] = [0, 0]) {
    const passed = bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
    return [Number(passed / 1_000_000_000n), Number(passed % 1_000_000_000n)];
  };
  process.hrtime.bigint = bigint;
}

exports.join = function (address) {
  try {
    file = openSync(`${address}.offset`, "r");
  } catch {
    return; // A sandbox of the agent's own may hide it.
  }
  line = net.connect(address).on("error", () => {}).unref();
  if (!shiftTimers()) return void line.destroy();
  shiftClocks();
  line.on("data", woken);
  promise(Infinity);
};
