// The changes that were made, with their rows, and undoing them.

import { call } from "./api.js";
import { busy, button, card, count, el, empty, failure, moment, named, stepDialog } from "./dom.js";
import { foldedRows } from "./rows.js";

const PAGE_CHANGES = 50;

export function deed({ action, label, old_label, n_rows }, state) {
  const [rows, examples] = [count(n_rows, "row"), count(n_rows, "example")];
  if (action === "discard") return `Discarded ${rows}.`;
  if (action === "erase") return `Erased ${examples}.`;
  if (action === "check") return `Checked ${rows}.`;
  if (action === "feedback") return `Took ${count(n_rows, "correction")} from a program.`;
  if (action === "rename" || action === "join") return [action === "join" ? "Joined " : "Renamed ", named(old_label), " to ", named(label), "."];
  if (action === "reject" || label === state.junk) return `Marked ${rows} as junk.`;
  return [action === "relabel" ? `Moved ${examples} to ` : `Learned ${rows} as `, named(label ?? "normal"), "."];
}

const rowsOf = (change, state) => foldedRows("Its rows", async () => (await call(`review/changes/${change.id}`)).ids, state);

/** Undoing asks first, so that a second click can't land on the next change's button. */
export function undoButton(change, state, page) {
  return button("Undo…", () => {
    const { dialog, show, cancel } = stepDialog("Undo");
    const look = button("Look again", () => (dialog.close(), page.refresh()));

    async function undo() {
      show(busy("Undoing…"));
      try {
        const { n_waiting_again } = await call(`review/changes/${change.id}/undo`, { version: state.version });
        dialog.close();
        page.refresh(el("p", {}, "Undone.", n_waiting_again > 0 && ` ${count(n_waiting_again, "row waits", "rows wait")} again.`));
      } catch (error) {
        const unsure = el("p", {}, "The server's reply did not arrive. If the change is no longer in History, it was undone.");
        show(error.isUnanswered ? [el("h2", {}, "Not sure that it was undone"), unsure] : [el("h2", {}, "That was not undone"), failure(error)], look);
      }
    }
    const confirm = button("Undo", undo, { class: "primary" });
    show([el("h2", {}, "Undo this change?"), el("p", {}, deed(change, state)), change.action !== "rename" && rowsOf(change, state)], cancel(), confirm);
  });
}

export function historyView(state, page) {
  if (!state.changes.length && !state.n_older) return empty("No changes yet", "What you learn, mark, move or discard is listed here, and can be undone.");
  function item(change) {
    const { n_left, n_rows, action, can_be_undone } = change;
    const gone = action === "discard" ? "came again, or are no longer kept" : "have since been taken out of the model";
    const fewer = n_left < n_rows && (n_left > 0 || action === "discard") && el("small", {}, `${(n_rows - n_left).toLocaleString("en")} of them ${gone}.`);
    const undo = can_be_undone ? undoButton(change, state, page) : el("small", {}, "Can't be undone");
    return el("li", {}, el("div", { class: "line" }, el("div", {}, deed(change, state), el("small", {}, moment(change.time)), fewer), undo), n_left > 0 && rowsOf(change, state));
  }
  const list = el("ul", { class: "changes" });
  const more = button("Show older changes", extend);
  function extend() {
    list.append(...state.changes.slice(list.children.length, list.children.length + PAGE_CHANGES).map(item));
    more.hidden = list.children.length === state.changes.length;
  }
  extend();
  const older = state.n_older > 0 && el("p", { class: "quiet" }, `${count(state.n_older, "older change is", "older changes are")} no longer listed. What they taught is still under Classes.`);
  return card("Changes", list, el("div", { class: "more" }, more), older);
}
