// The list of groups, and one of them with what can be done about it.

import { decide } from "./deciding.js";
import { button, count, el, empty, named, put, table } from "./dom.js";
import { rowsPanel } from "./rows.js";

export function groupsView(state, page) {
  const groups = state.groups.map((group, index) => ({ ...group, title: `Group ${index + 1}` }));
  if (state.loners.length) groups.push({ title: "In no group", ids: state.loners, contrasts: [], words: [] });
  // Loners have nothing in common, so none is chosen until the reviewer says so.
  for (const group of groups) Object.assign(group, { chosen: new Set("nearest" in group ? group.ids : []), name: "" });

  const warning = state.cannot_learn && el("div", { class: "banner" }, el("p", {}, `Learning is off: ${state.cannot_learn}`));
  const aside = el(
    "p",
    { class: "quiet" },
    state.n_recognised > 0 && `Not shown: ${count(state.n_recognised, "row")} that the model now recognises. `,
    state.n_doubtful > 0 && `Not shown: ${count(state.n_doubtful, "doubtful row")}, now familiar but too close to call. `,
    state.n_unfit > 0 && `Not shown: ${count(state.n_unfit, "row")} for a model with other columns or embedders. `,
    state.n_waiting >= state.most_waiting && "The queue is full, so the oldest rows make room for new ones.",
  );
  if (!groups.length) {
    return [warning, empty("Nothing to review", "Rows that the model calls unknown will wait here, in groups."), aside];
  }

  const detail = el("section", { class: "detail", "aria-label": "The chosen group" });
  const buttons = groups.map((group, index) => button(summary(group), () => (open(index), detail.querySelector("h2").focus())));
  // The list is one stop for Tab, however many groups it has.
  function open(index) {
    buttons.forEach((each, place) => Object.assign(each, { ariaCurrent: place === index ? "true" : null, tabIndex: place === index ? 0 : -1 }));
    put(detail, groupPanel(groups[index], state, page));
  }
  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const next = buttons.indexOf(event.target) + step;
    if (!buttons[next]) return;
    event.preventDefault();
    open(next);
    buttons[next].focus();
  }
  open(0);
  const list = el("div", { class: "groups", role: "toolbar", "aria-label": "Groups; move with the arrow keys", onkeydown }, buttons);
  return [warning, el("div", { class: "split" }, el("div", {}, list, aside), detail)];
}

function summary(group) {
  const hints = group.words.length ? group.words : group.contrasts.map((contrast) => contrast.column);
  return [
    el("span", { class: "line" }, el("strong", {}, group.title), el("span", {}, count(group.ids.length, "row"))),
    "nearest" in group && el("small", {}, "nearest to ", named(group.nearest)),
    hints.length > 0 && el("small", {}, el("bdi", {}, hints.join(", "))),
    group.is_marked && el("small", { class: "tag" }, "like rows to go on rejecting"),
  ];
}

function groupPanel(group, state, page) {
  const tally = el("span", { role: "status" });
  const form = actions(group, state, page);
  function onChoice() {
    tally.textContent = `${group.chosen.size.toLocaleString("en")} of ${count(group.ids.length, "row")} chosen`;
    for (const each of form.querySelectorAll("button")) {
      each.disabled = !group.chosen.size || Boolean(state.cannot_learn && "learns" in each.dataset);
    }
  }
  const rows = rowsPanel(group, state.columns, onChoice);
  onChoice();
  return [
    el("h2", { tabindex: -1, "data-first": true }, group.title, "nearest" in group && el("span", { class: "quiet" }, " is nearest to ", named(group.nearest))),
    !("nearest" in group) && el("p", { class: "quiet" }, "Strays, the strangest first, and known rows that were rejected by chance."),
    group.words.length > 0 && el("p", {}, "Telling words: ", group.words.map((word) => [el("mark", {}, word), " "])),
    group.contrasts.length > 0 &&
      table(
        "What sets the group apart",
        ["Column", "In this group", ["Usual in ", named(group.nearest)]],
        group.contrasts.map(({ column, here, usual }) => [named(column), el("mark", {}, here), usual]),
      ),
    form,
    el("div", { class: "line choosing" }, tally, button("Choose all", () => rows.choose(true), { class: "link" }), button("Choose none", () => rows.choose(false), { class: "link" })),
    rows.node,
  ];
}

function actions(group, state, page) {
  const start = (action) => decide({ action, name: group.name, ids: [...group.chosen] }, state, page);
  const input = el("input", {
    id: "name", list: "classes", required: true, maxlength: 200, autocomplete: "off", value: group.name,
    disabled: Boolean(state.cannot_learn), oninput: () => (group.name = input.value),
  });
  return el(
    "form",
    { class: "actions", onsubmit: (event) => (event.preventDefault(), start("learn")) },
    !state.is_detector && [
      el("label", { for: "name" }, "Name a new class, or pick a known one"),
      el("datalist", { id: "classes" }, state.classes.map(({ label }) => el("option", { value: String(label) }))),
    ],
    el(
      "div",
      { class: "line" },
      !state.is_detector && input,
      el("button", { class: "primary", "data-learns": true }, state.is_detector ? "Learn as normal…" : "Learn…"),
      button("Go on rejecting…", () => start("reject"), { "data-learns": !state.is_detector }),
      button("Discard…", () => start("discard")),
    ),
  );
}
