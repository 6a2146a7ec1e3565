// The rows that were drawn at random, each with the answer that it got, for a person to confirm or correct.

import { decide } from "./deciding.js";
import { card, classList, count, el, empty, percent } from "./dom.js";
import { answers } from "./drafts.js";
import { rowsPanel } from "./rows.js";

export function checksView(state, page) {
  if (!state.ids.length) return empty("Nothing to check", `${percent(state.share)} of the rows that the model answers are drawn at random, and wait here.`);
  const given = ({ id, check }) => answers.get(id) ?? (check.answer === null || check.is_doubtful ? "" : String(check.answer));
  const save = el("button", { class: "primary", disabled: true });
  let loaded = [];

  const labelled = () => loaded.filter((row) => given(row).trim() !== "");
  function update() {
    save.textContent = `Save ${count(labelled().length, "label")}…`;
    save.disabled = !labelled().length || Boolean(state.cannot_learn);
  }
  function control(row, place) {
    const oninput = ({ target }) => (answers.set([row.id], target.value), update());
    const placeholder = row.check.answer === null ? "was rejected" : "was too close to call";
    return el("input", { class: "answer", list: "classes", maxlength: 200, autocomplete: "off", "aria-label": `Class of row ${place}`, value: given(row), placeholder, oninput });
  }
  function onsubmit(event) {
    event.preventDefault();
    decide({ action: "check", ids: labelled().map((row) => row.id), names: labelled().map(given) }, state, page);
  }
  const rows = rowsPanel(state.ids, state, { control, onRows: (all) => ((loaded = all.filter((row) => row.cells !== null)), update()) });
  update();
  return card(
    "Spot checks",
    el("p", {}, "These rows were drawn at random. Read each, and correct its class if that is wrong or missing. Type ", el("strong", {}, state.junk), " for a row of no class."),
    el("p", { class: "quiet" }, "Checked rows are a fair sample. They keep the share of known rows that are rejected true, and the overview shows how often the answers are wrong."),
    state.cannot_learn && el("div", { class: "banner" }, el("p", {}, `Learning is off: ${state.cannot_learn}`)),
    el("form", { class: "checking", onsubmit }, classList(state, state.junk), rows.node, el("div", { class: "line end" }, save)),
  );
}
