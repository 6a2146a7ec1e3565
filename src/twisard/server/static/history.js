// The changes that were made, each of which can be undone.

import { call } from "./api.js";
import { busy, button, card, count, el, empty, failure, modal, moment, named, put } from "./dom.js";

export function deed({ action, label, n_rows }) {
  const rows = count(n_rows, "row");
  if (action === "learn") return [`Learned ${rows} as `, named(label ?? "normal"), "."];
  return action === "reject" ? `Marked ${rows} to go on rejecting.` : `Discarded ${rows}.`;
}

export function undoButton(change, version, page) {
  return button("Undo", async () => {
    const dialog = modal("Undo", busy("Undoing…"));
    try {
      await call(`review/changes/${change}/undo`, { version });
      dialog.close();
      page.refresh(el("p", {}, "Undone. Its rows wait again."));
    } catch (error) {
      const look = button("Look again", () => (dialog.close(), page.refresh()), { class: "primary" });
      put(dialog, el("h2", {}, "That was not undone"), failure(error), el("div", { class: "line end" }, look));
      look.focus();
    }
  });
}

export function historyView(state, page) {
  if (!state.changes.length) return empty("No changes yet", "What you learn, mark or discard is listed here, and can be undone.");
  const item = (change) =>
    el("li", { class: "line" }, el("div", {}, deed(change), el("small", {}, moment(change.time))), undoButton(change.id, state.version, page));
  return card("Changes that can be undone", el("ul", { class: "changes" }, state.changes.map(item)));
}
