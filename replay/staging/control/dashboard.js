"use strict";
// Names, specs and hypotheses are strangers' text, so they only ever become text nodes.

const REFRESH_MS = 1000;
const RUNS_SHOWN = 50;
const byId = (id) => document.getElementById(id);
const figure = (value) => (value === null ? "" : Number(value.toPrecision(4)).toLocaleString("en", { maximumFractionDigits: 8 }));
let latest = 0;
// After a command that failed: the value of `stopped` that shows it done after all.
let awaited = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const cell = (content, className = "") => element("td", className, content);

function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

// Only what differs is touched, so that a selection, the focus and an opened run survive a refresh.
function update(parent, wanted) {
  const keyOf = (node, at) => `${node.nodeName} ${node.dataset?.key ?? at}`;
  const shown = new Map([...parent.childNodes].map((node, at) => [keyOf(node, at), node]));
  const nodes = wanted.map((node, at) => updated(shown.get(keyOf(node, at)), node));
  for (const node of [...parent.childNodes]) if (!nodes.includes(node)) node.remove();
  nodes.forEach((node, at) => parent.childNodes[at] === node || parent.insertBefore(node, parent.childNodes[at] ?? null));
}

function updated(shown, wanted) {
  if (!shown) return wanted;
  if (wanted.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
  } else {
    shown.className = wanted.className;
    shown.style.cssText = wanted.style.cssText;
    update(shown, [...wanted.childNodes]);
  }
  return shown;
}

const say = (id, text) => update(byId(id), [new Text(text)]);

function fill(id, rows, emptyText) {
  const empty = Object.assign(cell(emptyText, "empty"), { colSpan: 12 });
  update(byId(id), rows.length ? rows : [element("tr", "", empty)]);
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

const faultRow = (fault) => keyed(`fault ${fault.id}`, element("tr", "", ...faultCells(fault)));

// Whether a verdict fails is the judge's word: `fails` is true, false, or null while it is undecided.
function verdictCell({ verdict, fails }) {
  const title = element("summary", "", element("span", "verdict", verdict));
  return cell(verdict ? element("details", "", title) : "", fails === null ? "undecided" : "");
}

// Shown while the verdict in the row above is open.
function reasonCell({ reason, trail }) {
  const steps = trail.flatMap(({ role, text }) => [element("dt", "", role === "reached" ? "then" : role), element("dd", "", text)]);
  return Object.assign(element("td", "", element("p", "reason", reason), element("dl", "", ...steps)), { colSpan: 12 });
}

function startText(started, now) {
  const [start, today] = [started, now].map((seconds) => new Date(seconds * 1000));
  return start.toDateString() === today.toDateString() ? start.toLocaleTimeString() : start.toLocaleString();
}

function runRows(run, now) {
  const isDoubtful = run.state === "completed" && run.verdict && run.fails !== false;
  const seconds = (run.state === "open" ? Math.max(now, run.ended) : run.ended) - run.started;
  const cells = [
    cell(run.name),
    verdictCell(run),
    cell(run.state, isDoubtful ? "" : run.state),
    cell(run.task),
    cell(run.tenant),
    cell(run.models.join(" → "), "models"),
    cell(startText(run.started, now), "nowrap"),
    cell(`${seconds.toFixed(1)} s`, "number"),
    cell(run.cost === null ? "unknown" : `$${run.cost.toFixed(4)}`, "number"),
    cell(`${run.tool_errors} of ${run.tool_calls}`, "number"),
    cell(run.retries, "number"),
    cell([...new Set(run.faults)].join(" "), "code"),
  ];
  const [key, mark] = [`${run.started} ${run.name}`, run.fails ? "fails" : ""];
  const why = run.verdict ? [keyed(`why ${key}`, element("tr", `why ${mark}`, reasonCell(run)))] : [];
  return [keyed(key, element("tr", mark, ...cells)), ...why];
}

function gauge({ value, low, high, baseline, aborts }) {
  const known = [value, low, high, baseline].filter((each) => each !== null);
  const start = Math.min(0, ...known);
  const length = (Math.max(0, ...known) - start) * 1.15 || 1;
  const place = (number) => ((number - start) / length) * 100;
  const range = element("div", "range");
  range.style.left = `${low === null ? 0 : place(low)}%`;
  range.style.right = `${high === null ? 0 : 100 - place(high)}%`;
  const needle = element("div", "needle");
  needle.style.left = `${place(value)}%`;
  const marks = [low, high].filter((limit) => aborts && limit !== null).map((limit) => {
    const mark = element("div", "limit");
    mark.style.left = `${place(limit)}%`;
    return mark;
  });
  range.hidden = low === null && high === null;
  return element("div", "track", range, ...marks, ...(value === null ? [] : [needle]));
}

function bandRow(band) {
  const { value, low, high, aborts } = band;
  const inside = band.inside ?? (value === null ? null : (low === null || value >= low) && (high === null || value <= high));
  const standing = inside === null ? "unmeasured" : inside ? "inside" : aborts ? "tripped" : "outside";
  const limits = [low === null ? "" : `≥ ${figure(low)}`, high === null ? "" : `≤ ${figure(high)}`];
  return element(
    "tr",
    "",
    element("td", "code", ...(aborts ? [element("b", "aborted", "abort if ")] : []), band.condition || band.name),
    cell(figure(band.baseline), "number"),
    cell(figure(value), `number ${standing}`),
    cell(limits.filter(Boolean).join(", "), "number"),
    cell(gauge(band), standing),
    cell(standing, standing),
  );
}

function experimentCard({ id, phase, hypothesis, metrics, reason }) {
  const titles = [["Metric", ""], ["Baseline", "number"], ["Now", "number"], ["Band", "number"], ["", ""], ["", ""]];
  const head = element("tr", "", ...titles.map(([title, className]) => element("th", className, title)));
  const table = element("table", "", ...(metrics.length ? [head, ...metrics.map(bandRow)] : []));
  const colour = ["passed", "failed", "aborted", "lost"].includes(phase) ? phase : "";
  const title = element("h2", "", `Experiment ${id}: `, element("span", colour, phase));
  return keyed(id, element("section", "", title, element("p", "", hypothesis), element("p", "reason aborted", reason), table));
}

function showState(text, className) {
  say("state", text);
  byId("state").className = className;
}

function showTrouble(text) {
  say("trouble", text);
  byId("trouble").hidden = !text;
}

function showStatus(status) {
  const active = status.faults.filter((fault) => fault.state === "active").length;
  say("where", `replay ${status.kind} at ${status.url}`);
  showState(status.stopped ? "Stopped: no fault can fire" : `${active} active fault${active === 1 ? "" : "s"}`, active ? "active" : "");
  if (status.stopped === awaited) {
    showTrouble("");
    awaited = null;
  }
  byId("stop").hidden = status.stopped;
  byId("resume").hidden = !status.stopped;
  update(byId("notices"), status.notices.map((notice) => element("li", "", notice)));
  // The latest is last, and moves each time that it reports, so running ones keep their places by name.
  const rank = (each) => (each.lease && each.phase !== "lost" ? `0 ${each.id}` : "1");
  update(byId("experiments"), status.experiments.reverse().sort((a, b) => rank(a).localeCompare(rank(b))).map(experimentCard));
  fill("faults", status.faults.map(faultRow), "No faults. Add one with: replay control add SPEC");
}

async function call(method, route) {
  // A page that was opened with a password in its URL may not fetch relative to that URL.
  const url = new URL(`api/${route}`, location.origin + location.pathname);
  const response = await fetch(url, { method, signal: AbortSignal.timeout(5000) });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error ?? `status ${response.status}`), { status: response.status });
}

async function refresh() {
  const turn = ++latest;
  const failing = byId("failing").checked;
  try {
    const status = await call("GET", "status");
    if (turn === latest) showStatus(status);
    const runs = await call("GET", `runs?last=${RUNS_SHOWN}&failing=${Number(failing)}`);
    if (turn === latest) fill("runs", runs.reverse().flatMap((run) => runRows(run, status.now)), failing ? "No run fails." : "No runs yet.");
  } catch (error) {
    showState(`No answer, so this page is out of date (${error.message})`, "lost");
  }
}

async function command(route, failure) {
  try {
    await call("POST", route);
    showTrouble("");
  } catch (error) {
    showTrouble(`${failure} (${error.message}). Try again, or run: replay ${route === "stop" ? "stop" : "control resume"}`);
    // 400 says that the faults are off and that a restart would not know, which stays true.
    awaited = error.status === 400 ? null : route === "stop";
  }
  await refresh();
}

async function poll() {
  await refresh();
  setTimeout(poll, REFRESH_MS);
}

byId("stop").onclick = () => command("stop", "Stop failed, so faults may fire");
// The second click of a double click on Stop lands here.
byId("resume").onclick = (event) => event.detail <= 1 && command("resume", "Faults could not be allowed again");
byId("failing").onchange = refresh;
poll();
