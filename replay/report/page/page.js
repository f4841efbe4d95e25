"use strict";
const PAGE = 50;
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [toolbar, search, chips] = [one(".toolbar"), one("#search"), all(".chip")];
const meanings = Object.fromEntries(chips.map((chip) => [chip.dataset.verdict, chip.title]));
const figure = (number) => number.toLocaleString("en");
const folded = (text) => text.toLowerCase().replace(/[^\S\n]+/g, " ").trim();
// The place, and perhaps the fault, that was chosen in a heat map.
let chosen = null;

function mutantRow(mutant) {
  const row = one("#mutant").content.firstElementChild.cloneNode(true);
  row.dataset.verdict = mutant.verdict;
  const { number, verdict, spec, summary, damage, incident, command, finding } = mutant;
  const texts = { number, badge: verdict, spec, outcome: summary, damage, incident, repeat: command };
  for (const [name, text] of Object.entries(texts)) one(`.${name}`, row).textContent = text;
  one(".meaning", row).textContent = meanings[verdict];
  Object.assign(one("a", row), { href: `#${finding}`, textContent: finding });
  one(".home", row).hidden = !finding;
  one(".incident", row).hidden = !incident;
  one(".excuse", row).hidden = !(mutant.excused && finding);
  return row;
}

function readMutants({ columns, texts, rows, around }, findings) {
  const stories = new Map(findings.map((node) => [Number(node.dataset.mutant), node]));
  return rows.map(([number, ...indexes]) => {
    const mutant = { number };
    columns.forEach((name, at) => (mutant[name] = texts[indexes[at]]));
    const { verdict, places, tools, spec, summary, damage, finding } = mutant;
    const told = stories.has(number) ? all(".what, .trail li", stories.get(number)) : [];
    const words = [verdict, places, tools, spec, summary, damage, finding, ...told.map((each) => each.textContent)];
    mutant.words = folded(words.join("\n"));
    mutant.places = places.split("\n");
    mutant.command = around[0] + mutant.command + around[1];
    return mutant;
  });
}

// The name of a place means that place alone. The rest of the text is looked for as it stands.
function readFilter(named) {
  const typed = ` ${folded(search.value)} `;
  const fitting = named.filter((name) => typed.includes(` ${folded(name)} `));
  const place = fitting.sort((a, b) => b.length - a.length)[0];
  const phrases = (place ? typed.split(` ${folded(place)} `) : [typed]).map((each) => each.trim());
  const verdicts = chips.filter((chip) => chip.ariaPressed === "true").map((chip) => chip.dataset.verdict);
  const places = [place, chosen?.place].filter(Boolean);
  return (mutant) =>
    (!verdicts.length || verdicts.includes(mutant.verdict)) &&
    (!chosen?.fault || chosen.fault === mutant.fault) &&
    places.every((each) => mutant.places.includes(each)) &&
    phrases.every((each) => mutant.words.includes(each));
}

// Only a page of the mutants is ever in the document, however many there are.
function mutantList(section) {
  const [rows, more] = [one(".rows", section), one(".more", section)];
  let listed = [];
  function extend() {
    const added = listed.slice(rows.childElementCount, rows.childElementCount + PAGE).map(mutantRow);
    rows.append(...added);
    more.hidden = rows.childElementCount >= listed.length;
    return added;
  }
  more.addEventListener("click", () => one("summary", extend()[0]).focus());
  return (mutants) => {
    listed = mutants;
    rows.replaceChildren();
    extend();
  };
}

function heatMap(article) {
  const [table, readout, below] = [".heat", ".readout", ".below"].map((name) => one(name, article));
  const faults = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  const named = (cell) => ({ fault: faults[cell.cellIndex], place: cell.parentNode.cells[0].textContent });
  const cells = all("td[data-verdict]", table).map((cell) => ({ cell, ...named(cell) }));
  let current = cells[0]?.cell;
  if (current) current.tabIndex = 0;
  function describe({ target }) {
    if (!target.matches("tbody td, tbody th")) return;
    const { fault, place } = named(target);
    const { verdict, runs } = target.dataset;
    const idle = target.matches(".untried") ? "not tried" : "does not apply";
    const worst = `${verdict}${runs === "1" ? "" : `, the worst of ${runs} mutants`}. ${meanings[verdict]}`;
    readout.textContent = fault ? `${fault} at ${place}: ${verdict ? worst : idle}` : `${place}: every fault`;
  }
  function moveTo(cell) {
    if (!cell?.matches("tbody td, tbody th")) return;
    current?.removeAttribute("tabindex");
    (current = cell).tabIndex = 0;
    cell.focus({ preventScroll: true });
    reveal(cell);
  }
  // The names of the places and the key stay where they are, over the cells.
  function reveal(cell) {
    const covered = cell.cellIndex ? cell.parentNode.cells[0].offsetWidth : 0;
    cell.style.scrollMargin = `0 8px ${below.offsetHeight + 8}px ${covered + 8}px`;
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  table.addEventListener("pointerover", describe);
  table.addEventListener("focusin", (event) => {
    describe(event);
    if (event.target.matches(":focus-visible")) reveal(event.target);
  });
  table.addEventListener("click", ({ target }) => {
    if (!target.matches("td[data-verdict], tbody th")) return;
    const { fault, place } = named(target);
    chosen = chosen?.fault === fault && chosen.place === place ? null : { fault, place };
    refresh();
    moveTo(target);
    if (chosen?.fault) goToMutants(article);
  });
  table.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (way) moveTo(table.rows[current.parentNode.rowIndex + way[0]]?.cells[current.cellIndex + way[1]]);
    else if (event.key === "Enter" || event.key === " ") current.click();
    else return;
    event.preventDefault();
  });
  return (mutants) => {
    const lit = new Set(mutants.map((each) => `${each.fault} ${each.places[0]}`));
    cells.forEach(({ cell, fault, place }) => cell.classList.toggle("out", !lit.has(`${fault} ${place}`)));
  };
}

// A finding is shown if any of its mutants is, so that the two lists agree.
function campaign(article) {
  const [section, findings] = [one(".mutants", article), all(".finding", article)];
  const data = JSON.parse(one("script", section).textContent);
  const [mutants, list, light] = [readMutants(data, findings), mutantList(section), heatMap(article)];
  return () => {
    const fitting = mutants.filter(readFilter(data.named));
    const isWhole = fitting.length === mutants.length;
    for (const node of findings) {
      const isOwn = (each) => each.finding === node.id && each.verdict === node.dataset.verdict;
      const share = isWhole ? 0 : fitting.filter(isOwn).length;
      node.hidden = !isWhole && !share;
      one(".share", node).textContent = share ? `${figure(share)} of ` : "";
    }
    one(".no-findings", article).hidden = findings.some((node) => !node.hidden);
    one(".count", section).textContent = `${figure(fitting.length)} of ${figure(mutants.length)}`;
    list(fitting);
    light(fitting);
    return [fitting.length, mutants.length];
  };
}

const campaigns = all(".campaign").map(campaign);

function refresh() {
  const counts = campaigns.map((filter) => filter());
  const [fitting, total] = [0, 1].map((at) => figure(counts.reduce((sum, each) => sum + each[at], 0)));
  const findings = `${all(".finding:not([hidden])").length} of ${all(".finding").length} findings`;
  one("#filtered").hidden = !(chosen || search.value.trim() || one(".chip[aria-pressed=true]"));
  one("#filtered span").textContent = `${findings}, ${fitting} of ${total} mutants`;
  one("#chosen").hidden = !chosen;
  one("#chosen").textContent = [chosen?.fault, chosen?.place].filter(Boolean).join(" at ");
  one("#to-mutants").hidden = !one(".mutant");
  measureToolbar();
}

function clear() {
  search.value = "";
  chips.forEach((chip) => (chip.ariaPressed = "false"));
  chosen = null;
  refresh();
}

function measureToolbar() {
  const height = getComputedStyle(toolbar).position === "sticky" ? toolbar.offsetHeight : 0;
  document.documentElement.style.setProperty("--toolbar", `${height}px`);
}

function goToMutants(article) {
  one(".mutant > summary", article)?.focus({ preventScroll: true });
  one(".mutants", article).scrollIntoView();
}

// Some viewers of CI artifacts give a page no storage. The theme then lasts until it is closed.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem("replay-theme", dataset.theme));
}

async function copy(button) {
  const command = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(command);
    button.textContent = "Selected: copy it now";
  }
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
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
  const [name, findings] = [hash.slice(1).toLowerCase(), all(".finding")];
  const finding =
    findings.find((each) => each.id === name) ?? findings.find((each) => each.dataset.causes.split(" ").includes(name));
  one("#absent").hidden = !name || Boolean(finding);
  one("#absent code").textContent = name;
  if (!finding) {
    if (name) scrollTo(0, 0);
    return;
  }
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

const CLICKS = {
  ".chip": (chip) => {
    chip.ariaPressed = String(chip.ariaPressed !== "true");
    refresh();
  },
  "#chosen": () => {
    chosen = null;
    refresh();
  },
  "#clear": clear,
  "#theme": switchTheme,
  "#to-mutants": () => goToMutants(one(".mutant").closest(".campaign")),
  ".copy": copy,
  // The browser takes the focus away as it follows a link, even to where it already is.
  a: (link) => setTimeout(follow, 0, link.hash),
};
document.addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(CLICKS)) if (target.matches(selector)) act(target);
});
search.addEventListener("input", refresh);
new ResizeObserver(measureToolbar).observe(toolbar);
// Not sooner than `load`, since the browser's own jump to the anchor would take the focus away.
for (const event of ["load", "hashchange"]) addEventListener(event, () => follow(location.hash));
const theme = withStorage((storage) => storage.getItem("replay-theme"));
if (theme === "light" || theme === "dark") document.documentElement.dataset.theme = theme;
refresh();
