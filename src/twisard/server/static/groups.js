// The waiting rows in their lists, and one of those with what can be done about it.

import { decide } from "./deciding.js";
import { button, classList, count, el, empty, masterAndDetail, named, table } from "./dom.js";
import { names, places, typedName } from "./drafts.js";
import { choosingPanel } from "./rows.js";

/** The lists whose rows have nothing in common, so that none is ticked until the reviewer says so. */
const OTHERS = {
  loners: ["In no group", "Strays, the strangest first, and known rows that were rejected by chance."],
  doubtful: ["Too close to call", "These now look familiar, but the model can't tell which class they are of."],
  unreadable: ["Empty or unreadable", "The model can't read these, so no class can learn them. They can be marked as junk."],
  unfit: ["For another model", "A model with other columns left these in the queue. They can only be discarded."],
};

export function groupsView(state, page) {
  const groups = [
    ...state.groups.map((group, index) => ({ ...group, kind: "group", title: `Group ${index + 1}` })),
    ...state.recognised.map((each) => ({
      ...each,
      kind: "recognised",
      title: "Now taken for ",
      note: "These were rejected when they came, and the model now accepts them. Tick those that belong, or give them another name.",
    })),
    ...Object.entries(OTHERS).map(([kind, [title, note]]) => ({ ids: state[kind], kind, title, note })),
  ].filter((group) => group.ids.length > 0);

  const banner = (words) => el("div", { class: "banner" }, el("p", {}, words));
  const top = [
    state.cannot_learn && banner(`Learning is off: ${state.cannot_learn}`),
    !state.classes.length && groups.length > 0 && banner("The model has no classes yet. Name a group to make the first."),
  ];
  if (!groups.length) return [top, empty("Nothing to review", "Rows that the model calls unknown will wait here, in groups.")];

  const full = state.n_waiting >= state.most_waiting && el("p", { class: "quiet" }, "The queue is full, so the oldest rows make room for new ones.");
  const first = Math.max(groups.findIndex((group) => group.ids.includes(places.get("group"))), 0);
  const panel = (group) => (places.set(["group"], group.ids[0]), groupPanel(group, state, page));
  return [top, masterAndDetail("Groups", groups, summary, panel, first, full)];
}

const heading = ({ title, label }) => [title, label !== undefined && named(label)];

function summary(group) {
  const { ids, nearest, words = [], contrasts = [], is_marked } = group;
  const hints = words.length ? words : contrasts.map((contrast) => contrast.column);
  return [
    el("span", { class: "line" }, el("strong", {}, heading(group)), el("span", {}, count(ids.length, "row"))),
    nearest != null && el("small", {}, "nearest to ", named(nearest)),
    hints.length > 0 && el("small", {}, el("bdi", {}, hints.join(", "))),
    is_marked && el("small", { class: "tag" }, "like rows marked as junk"),
  ];
}

/** The words and columns that set a group apart. */
export function traits({ nearest, words = [], contrasts = [] }) {
  return [
    words.length > 0 && el("p", {}, "Telling words: ", words.map((word) => [el("mark", {}, word), " "])),
    contrasts.length > 0 &&
      table(
        "What sets the group apart",
        ["Column", "In this group", nearest === null ? "In the other rows" : ["Usual in ", named(nearest)]],
        contrasts.map(({ column, here, usual }) => [named(column), el("mark", {}, here), usual]),
      ),
  ];
}

function groupPanel(group, state, page) {
  const form = actions(group, state, (action, name) => decide({ action, name, ids: rows.chosen() }, state, page));
  function onChoice(chosen) {
    for (const each of form.querySelectorAll("button")) each.disabled = !chosen.length || Boolean(state.cannot_learn && "learns" in each.dataset);
  }
  const rows = choosingPanel(group.ids, state, { byDefault: group.kind === "group", contrasts: group.contrasts, onChoice });
  return [
    el("h2", { tabindex: -1, "data-first": true }, heading(group), group.nearest != null && el("span", { class: "quiet" }, " is nearest to ", named(group.nearest))),
    group.note && el("p", { class: "quiet" }, group.note),
    traits(group),
    form,
    rows.node,
  ];
}

function actions(group, state, start) {
  const input = el("input", {
    id: "name", list: "classes", required: true, maxlength: 200, autocomplete: "off", disabled: Boolean(state.cannot_learn),
    value: typedName(group.ids) ?? group.label ?? "", oninput: () => names.set(group.ids, input.value),
  });
  const canLearn = !["unreadable", "unfit"].includes(group.kind);
  const takesName = canLearn && !state.is_detector;
  return el(
    "form",
    { class: "actions", onsubmit: (event) => (event.preventDefault(), start("learn", takesName ? input.value : "")) },
    takesName && [el("label", { for: "name" }, "Name a new class, or pick a known one"), classList(state)],
    el(
      "div",
      { class: "line" },
      takesName && input,
      canLearn && el("button", { class: "primary", "data-learns": true }, state.is_detector ? "Learn as normal…" : "Learn…"),
      group.kind !== "unfit" && button("Mark as junk…", () => start("reject"), { "data-learns": true }),
      button("Discard…", () => start("discard")),
    ),
  );
}
