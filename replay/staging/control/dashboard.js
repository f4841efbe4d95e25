"use strict";
// Names, specs and hypotheses are strangers' text, so they only ever become text nodes.

const REFRESH_MS = 1000;
const RUNS_SHOWN = 50;
const byId = (id) => document.getElementById(id);
const figure = (value) => (value === null ? "" : Number(value.toPrecision(4)).toLocaleString("en", { maximumFractionDigits: 8 }));
let latest = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const cell = (content, className = "") => element("td", className, content);

function fill(id, rows, emptyText) {
  const empty = Object.assign(cell(emptyText, "empty"), { colSpan: 10 });
  byId(id).replaceChildren(...(rows.length ? rows : [[empty]]).map((cells) => element("tr", "", ...cells)));
}

function scopeText({ scope, hosts }) {
  const named = ["tenant", "task", "run"].filter((kind) => scope[kind].length);
  const parts = named.map((kind) => `${kind} ${scope[kind].join(" or ")}`);
  parts.push(...Object.entries(scope.headers).map(([name, value]) => `${name}: ${value}`));
  if (scope.percent < 100) parts.push(`${scope.percent}% of runs`);
  return (parts.join(", ") || "every run") + (hosts.length ? ` on ${hosts.join(", ")}` : "");
}

function clock(seconds) {
  const whole = Math.ceil(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

// As FaultOrder.is_unlimited.
const isUnlimited = ({ expires, budget }) => expires === 7 * 86400 && budget === 1e9;

const faultCells = (fault) => [
  cell(fault.id),
  cell(fault.order.spec, "code"),
  cell(scopeText(fault.order)),
  cell(fault.state, fault.state),
  cell(isUnlimited(fault.order) ? fault.firings : `${fault.firings} of ${fault.order.budget}`, "number"),
  cell(fault.state === "active" && !isUnlimited(fault.order) ? clock(fault.seconds_left) : "", "number"),
  cell(fault.source),
];

const runCells = (run) => [
  cell(run.name),
  cell(run.task),
  cell(run.tenant),
  cell(run.verdict ? `${run.state} (${run.verdict})` : run.state, run.state),
  cell(run.models.join(" → ")),
  cell(`${(run.ended - run.started).toFixed(1)} s`, "number"),
  cell(run.cost === null ? "unknown" : `$${run.cost.toFixed(4)}`, "number"),
  cell(`${run.tool_errors} of ${run.tool_calls}`, "number"),
  cell(run.retries, "number"),
  cell([...new Set(run.faults)].join(" "), "code"),
];

function gauge({ value, low, high, baseline }) {
  const known = [value, low, high, baseline].filter((each) => each !== null);
  const start = Math.min(0, ...known);
  const length = (Math.max(0, ...known) - start) * 1.15 || 1;
  const place = (number) => ((number - start) / length) * 100;
  const range = element("div", "range");
  range.style.left = `${low === null ? 0 : place(low)}%`;
  range.style.right = `${high === null ? 0 : 100 - place(high)}%`;
  const needle = element("div", "needle");
  needle.style.left = `${place(value)}%`;
  return element("div", "track", range, ...(value === null ? [] : [needle]));
}

function bandRow(band) {
  const { value, low, high } = band;
  const isInside = (low === null || value >= low) && (high === null || value <= high);
  const standing = value === null ? "unmeasured" : isInside ? "inside" : "outside";
  const limits = [low === null ? "" : `≥ ${figure(low)}`, high === null ? "" : `≤ ${figure(high)}`];
  return element(
    "tr",
    "",
    cell(band.name, "code"),
    cell(figure(band.baseline), "number"),
    cell(figure(value), `number ${standing}`),
    cell(limits.filter(Boolean).join(", "), "number"),
    cell(gauge(band), standing),
    cell(standing, standing),
  );
}

function experimentCard({ id, phase, hypothesis, metrics }) {
  const titles = [["Metric", ""], ["Baseline", "number"], ["Now", "number"], ["Band", "number"], ["", ""], ["", ""]];
  const head = element("tr", "", ...titles.map(([title, className]) => element("th", className, title)));
  const table = element("table", "", head, ...metrics.map(bandRow));
  return element("section", "", element("h2", "", `Experiment ${id}: ${phase}`), element("p", "", hypothesis), table);
}

function showState(text, className) {
  Object.assign(byId("state"), { textContent: text, className });
}

function showStatus(status) {
  const active = status.faults.filter((fault) => fault.state === "active").length;
  byId("where").textContent = `replay ${status.kind} at ${status.url}`;
  showState(status.stopped ? "Stopped: no fault can fire" : `${active} active fault${active === 1 ? "" : "s"}`, active ? "active" : "");
  byId("stop").hidden = status.stopped;
  byId("resume").hidden = !status.stopped;
  byId("notices").replaceChildren(...status.notices.map((notice) => element("li", "", notice)));
  byId("experiments").replaceChildren(...status.experiments.map(experimentCard).reverse());
  fill("faults", status.faults.map(faultCells), "No faults. Add one with: replay control add SPEC");
}

async function call(method, route) {
  // A page that was opened with a password in its URL may not fetch relative to that URL.
  const url = new URL(`api/${route}`, location.origin + location.pathname);
  const response = await fetch(url, { method, signal: AbortSignal.timeout(5000) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function refresh(method = "GET", route = "status") {
  const turn = ++latest;
  try {
    const status = await call(method, route);
    if (turn === latest) showStatus(status);
    fill("runs", (await call("GET", `runs?last=${RUNS_SHOWN}`)).reverse().map(runCells), "No runs yet.");
  } catch (error) {
    showState(`No answer, so this page is out of date (${error.message})`, "lost");
  }
}

async function poll() {
  await refresh();
  setTimeout(poll, REFRESH_MS);
}

byId("stop").onclick = () => refresh("POST", "stop");
// The second click of a double click on Stop lands here.
byId("resume").onclick = (event) => event.detail <= 1 && refresh("POST", "resume");
poll();
