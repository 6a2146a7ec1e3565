// Each class's examples: searching them, and renaming, joining, splitting, relabelling and erasing.

import { call } from "./api.js";
import { decide } from "./deciding.js";
import { button, classList, count, el, empty, load, masterAndDetail, named, put } from "./dom.js";
import { names, places, ticks } from "./drafts.js";
import { traits } from "./groups.js";
import { choosingPanel, className } from "./rows.js";

export function classesView(state, page) {
  if (state.cannot_learn) return empty("The examples can't be shown", state.cannot_learn);
  if (!state.listed.length) return empty("No classes yet", "Name a group of unknown rows to make the first.");
  const total = (key) => state.listed.reduce((sum, each) => sum + each[key], 0);
  const all = { label: null, n_rows: total("n_rows"), n_examples: total("n_examples"), n_doubted: total("n_doubted") };
  const listed = [all, ...state.listed];
  const title = ({ label }) => (label === null ? "All examples" : className(label, state));
  const summary = (each) => [
    el("span", { class: "line" }, el("strong", {}, title(each)), el("span", {}, each.n_examples.toLocaleString("en"))),
    each.n_doubted > 0 && el("small", {}, count(each.n_doubted, "doubted label")),
  ];
  function panel(each) {
    places.set(["class"], each.label);
    return [el("h2", { tabindex: -1, "data-first": true }, title(each)), classPanel(each, state, page)];
  }
  const first = Math.max(listed.findIndex(({ label }) => label === places.get("class")), 0);
  return [classList(state), masterAndDetail("Classes", listed, summary, panel, first)];
}

/** A text field whose content lasts until it is saved. */
function field(key, attributes) {
  return el("input", { autocomplete: "off", value: names.get(key) ?? "", oninput: ({ target }) => names.set([key], target.value), ...attributes });
}

function classPanel({ label, n_rows, n_examples, n_doubted, is_junk }, state, page) {
  const asked = { label: label === null ? null : String(label) };
  const isClass = label !== null && !is_junk && !state.is_detector;
  const [found, parts] = [el("div"), el("div")];
  const words = field("search", { id: "words", type: "search" });
  const doubted = el("input", { type: "checkbox", onchange: () => search() });
  const list = (ids) => (ids.length ? examplesPanel(ids, `relabel ${label}`, state, page) : el("p", { class: "quiet" }, "No example matches."));
  function search() {
    put(parts);
    return load(found, "Searching…", async () => list((await call("review/search", { ...asked, words: words.value, only_doubted: doubted.checked })).ids));
  }

  function split() {
    return load(parts, "Looking for groups in the class…", async () => {
      const { groups } = await call("review/split", asked);
      if (!groups.some(({ ids }) => ids.length < n_examples)) return el("p", {}, "Its examples don't fall into groups. To split it all the same, tick some and give them a new name.");
      const shown = el("div");
      function choose(group) {
        ticks.clear(groups.flatMap(({ ids }) => ids));
        ticks.set(group.ids, true);
        put(shown, traits(group));
        put(found, list(group.ids));
      }
      const hints = ({ typical, contrasts }) => (typical ? `like “${typical}”` : contrasts.map(({ column, here }) => `${column} ${here}`).join(", "));
      const buttons = groups.map((group) => button([`${count(group.ids.length, "example")}: `, el("bdi", {}, hints(group))], () => choose(group)));
      return [el("p", {}, "Pick a group, look through it, and give it a new name."), el("div", { class: "line parts" }, buttons), shown];
    });
  }

  const key = `rename ${label}`;
  const name = field(key, { id: "new-name", list: "classes", required: true, maxlength: 200 });
  const rename = (event) => (event.preventDefault(), decide({ action: "rename", old: asked.label, name: name.value }, state, page, [key]));
  search();
  return [
    n_rows > n_examples && el("p", { class: "quiet" }, `${count(n_examples, "distinct example")} of ${count(n_rows, "row")} learned.`),
    isClass &&
      el(
        "form",
        { class: "actions", onsubmit: rename },
        el("label", { for: "new-name" }, "Rename ", named(label), ", or join it to another class"),
        el("div", { class: "line" }, name, el("button", {}, "Rename…"), button("Split…", split)),
      ),
    parts,
    el(
      "form",
      { class: "line choosing", role: "search", onsubmit: (event) => (event.preventDefault(), search()) },
      Object.assign(words, { placeholder: "Words, a number or an ID", ariaLabel: "Search the examples" }),
      el("button", {}, "Search"),
      n_doubted > 0 && el("label", { class: "line" }, doubted, "Only doubted labels"),
    ),
    found,
  ];
}

function examplesPanel(ids, key, state, page) {
  const start = (action, name) => decide({ action, name, examples: rows.chosen() }, state, page, [key]);
  const name = field(key, { id: "name", list: "classes", required: true, maxlength: 200 });
  const form = el(
    "form",
    { class: "actions", onsubmit: (event) => (event.preventDefault(), start("relabel", state.is_detector ? "" : name.value)) },
    !state.is_detector && el("label", { for: "name" }, "Move the chosen examples to a known or a new class"),
    el(
      "div",
      { class: "line" },
      !state.is_detector && name,
      el("button", { class: "primary" }, state.is_detector ? "Learn as normal…" : "Move…"),
      button("Mark as junk…", () => start("relabel", String(state.junk))),
      button("Erase…", () => start("erase")),
    ),
  );
  const onChoice = (chosen) => form.querySelectorAll("button").forEach((each) => (each.disabled = !chosen.length));
  const rows = choosingPanel(ids, state, { byDefault: false, noun: "example", onChoice });
  return [form, rows.node];
}
