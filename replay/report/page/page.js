"use strict";
const PAGE = 50;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const search = document.querySelector("#search");
const chips = all(".chip");

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function mutantRow(mutant) {
  const row = element("tr", "", "");
  row.dataset.verdict = mutant.verdict;
  const [verdict, finding] = [element("td", "", ""), element("td", "", "")];
  verdict.append(element("span", "badge", mutant.verdict));
  if (mutant.finding) {
    finding.append(Object.assign(element("a", "", mutant.finding), { href: `#${mutant.finding}` }));
  }
  const [spec, summary] = [element("td", "text spec", mutant.spec), element("td", "text", mutant.summary)];
  row.append(element("td", "n muted", mutant.number), verdict, spec, summary, finding);
  return row;
}

// Only a page of the mutants is ever in the document, however many there are.
function mutantList(section) {
  const { texts, rows } = JSON.parse(section.querySelector("script").textContent);
  const mutants = rows.map(([number, ...indexes]) => {
    const [verdict, fault, place, spec, summary, finding] = indexes.map((index) => texts[index]);
    const words = [verdict, place, spec, summary, finding].join(" ").toLowerCase();
    return { number, verdict, fault, place, spec, summary, finding, words };
  });
  const [body, more, count] = ["tbody", ".more", ".count"].map((selector) => section.querySelector(selector));
  let fitting = [];
  function extend() {
    body.append(...fitting.slice(body.rows.length, body.rows.length + PAGE).map(mutantRow));
    more.hidden = body.rows.length >= fitting.length;
  }
  more.addEventListener("click", extend);
  return (fits) => {
    fitting = mutants.filter(fits);
    count.textContent = `${fitting.length.toLocaleString("en")} of ${mutants.length.toLocaleString("en")}`;
    body.replaceChildren();
    extend();
  };
}

function heatMap(article, choose) {
  const table = article.querySelector(".heat");
  const readout = article.querySelector(".readout");
  const faults = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  const named = (cell) => ({ fault: faults[cell.cellIndex], place: cell.parentNode.cells[0].textContent });
  let current = table.querySelector("td[data-verdict]");
  if (current) current.tabIndex = 0;
  function describe({ target }) {
    if (!target.matches("tbody td")) return;
    const { fault, place } = named(target);
    const { verdict, runs } = target.dataset;
    const idle = target.matches(".untried") ? "not tried" : "does not apply";
    const state = verdict ? verdict + (runs === "1" ? "" : `, the worst of ${runs} mutants`) : idle;
    readout.textContent = `${fault} at ${place}: ${state}`;
  }
  function moveTo(cell) {
    if (!cell?.matches("tbody td")) return;
    current?.removeAttribute("tabindex");
    (current = cell).tabIndex = 0;
    cell.focus();
  }
  table.addEventListener("pointerover", describe);
  table.addEventListener("focusin", describe);
  table.addEventListener("click", ({ target }) => {
    if (!target.matches("td[data-verdict]")) return;
    moveTo(target);
    choose(named(target));
  });
  table.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (way) moveTo(table.rows[current.parentNode.rowIndex + way[0]]?.cells[current.cellIndex + way[1]]);
    else if (event.key === "Enter" || event.key === " ") current.click();
    else return;
    event.preventDefault();
  });
}

function campaign(article) {
  const section = article.querySelector(".mutants");
  const list = mutantList(section);
  const label = article.querySelector(".cell-filter");
  const findings = all(".finding", article).map((node) => {
    const text = all("summary, .trail, .repeat", node).map((each) => each.textContent);
    return { node, verdict: node.dataset.verdict, words: [node.dataset.faults, ...text].join(" ").toLowerCase() };
  });
  let cell = null;
  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/);
    const verdicts = chips.filter((chip) => chip.ariaPressed === "true").map((chip) => chip.dataset.verdict);
    const fits = (each) =>
      (!verdicts.length || verdicts.includes(each.verdict)) && words.every((word) => each.words.includes(word));
    findings.forEach((each) => (each.node.hidden = !fits(each)));
    article.querySelector(".no-findings").hidden = findings.some(fits);
    list((each) => fits(each) && (!cell || (each.fault === cell.fault && each.place === cell.place)));
    label.hidden = !cell;
    label.textContent = cell ? `${cell.fault} at ${cell.place}` : "";
  }
  function narrow(chosen) {
    cell = chosen;
    refresh();
    if (cell) section.scrollIntoView();
  }
  heatMap(article, narrow);
  label.addEventListener("click", () => narrow(null));
  return { refresh, narrow };
}

const campaigns = all(".campaign").map(campaign);
const refresh = () => campaigns.forEach((each) => each.refresh());

function clear() {
  search.value = "";
  chips.forEach((chip) => (chip.ariaPressed = "false"));
  campaigns.forEach((each) => each.narrow(null));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

function focusFinding(finding) {
  finding?.querySelector("summary").focus({ preventScroll: true });
  finding?.scrollIntoView();
}

function stepFinding(by) {
  const shown = all(".finding:not([hidden])");
  focusFinding(shown[Math.max(0, shown.indexOf(document.activeElement.closest(".finding")) + by)]);
}

function follow(hash) {
  const finding = document.getElementById(hash.slice(1));
  if (!finding?.matches(".finding")) return;
  if (finding.hidden) clear();
  finding.open = true;
  focusFinding(finding);
}

const KEYS = { j: () => stepFinding(1), k: () => stepFinding(-1), t: switchTheme, "/": () => search.focus() };
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    clear();
    search.blur();
  } else if (event.target !== search && Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
document.addEventListener("click", ({ target }) => target.matches("a") && follow(target.hash));
for (const chip of chips) {
  chip.addEventListener("click", () => {
    chip.ariaPressed = String(chip.ariaPressed !== "true");
    refresh();
  });
}
search.addEventListener("input", refresh);
document.querySelector("#theme").addEventListener("click", switchTheme);
addEventListener("hashchange", () => follow(location.hash));
refresh();
follow(location.hash);
