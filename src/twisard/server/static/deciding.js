// The dialog that shows what a change would do, and then makes it.

import { call } from "./api.js";
import { busy, button, count, el, failure, modal, named, percent, put, table } from "./dom.js";
import { deed, undoButton } from "./history.js";

const CONFLICT = 409;
const MOST_CLASSES = 5; // Besides any that get clearly worse.
const VERBS = { learn: "Learn and save", reject: "Go on rejecting", discard: "Discard" };

export async function decide(proposal, state, page) {
  const body = el("div");
  const dialog = modal("Before the change", body);
  const cancel = button("Cancel", () => dialog.close());
  let isSaving = false;
  dialog.addEventListener("cancel", (event) => isSaving && event.preventDefault());

  function show(content, ...buttons) {
    put(body, content, buttons.length > 0 && el("div", { class: "line end" }, buttons));
    buttons.at(-1)?.focus({ preventScroll: true });
  }

  function fail(error) {
    isSaving = false;
    const look = button("Look again", () => (dialog.close(), page.refresh()), { class: "primary" });
    cancel.textContent = "Close";
    if (error.status === CONFLICT) show([el("h2", {}, "Someone else got there first"), failure(error), el("p", {}, "Nothing was changed.")], cancel, look);
    else show([el("h2", {}, "That did not work"), failure(error)], cancel);
  }

  async function save(preview) {
    isSaving = true;
    show(busy("Saving…"));
    const made = await call("review/changes", { ...proposal, version: preview.version });
    dialog.close();
    page.refresh(el("p", {}, deed({ ...preview, action: proposal.action }), " Saved."), undoButton(made.change, made.version, page));
  }

  show(busy("Trying it on a copy of the model…"), cancel);
  try {
    const preview = await call("review/preview", proposal);
    const confirm = button(VERBS[proposal.action], () => save(preview).catch(fail), { class: "primary" });
    const changed = preview.version !== state.version && el("div", { class: "banner" }, el("p", {}, "The model has changed since you loaded these groups. This preview is of the latest."));
    show([question(proposal.action, preview), changed, effects(preview)], cancel, confirm);
    if (changed || preview.classes.some((each) => each.is_worse)) cancel.focus({ preventScroll: true }); // Enter alone does no harm.
  } catch (error) {
    fail(error);
  }
}

function question(action, { n_rows, label, is_new }) {
  const rows = count(n_rows, "row");
  const ask = (title, words) => [el("h2", {}, title), words && el("p", {}, words)];
  if (action === "discard") return ask(`Discard ${rows}?`, "They leave the queue, and the model stays as it is.");
  if (action === "reject") {
    const learned = label === null ? "The model stays as it is." : "The model learns them as examples of what to reject.";
    return ask(`Go on rejecting ${rows}?`, `${learned} Later groups like them are marked, and listed last.`);
  }
  if (label === null) return ask(`Learn ${rows} as normal?`);
  return ask(is_new ? [`Learn ${rows} as the new class `, named(label), "?"] : [`Add ${rows} to the known class `, named(label), "?"]);
}

function effects({ classes, own_recall, is_new, n_others_recognised }) {
  const worse = classes.filter((each) => each.is_worse);
  const byLoss = classes.toSorted((a, b) => b.is_worse - a.is_worse || a.after - a.before - (b.after - b.before));
  const listed = byLoss.slice(0, Math.max(MOST_CLASSES, worse.length));
  const verdict = worse.length ? `${count(worse.length, "known class gets", "known classes get")} clearly worse.` : "No known class gets clearly worse.";
  const line = ({ label, before, after, is_worse }) => [named(label), percent(before), is_worse ? el("mark", {}, `${percent(after)}, worse`) : percent(after)];
  return [
    is_new && own_recall !== null && el("p", {}, `${percent(own_recall)} of its rows would be recognised, each left out in turn.`),
    n_others_recognised > 0 && el("p", {}, `${count(n_others_recognised, "other waiting row")} would be recognised too.`),
    classes.length > 0 && [
      el("div", { class: `banner ${worse.length ? "error" : "done"}` }, el("p", {}, verdict)),
      table("Known classes", ["Known class", "Named rightly now", "Afterwards"], listed.map(line)),
      listed.length < classes.length && el("p", { class: "quiet" }, `The other ${count(classes.length - listed.length, "class loses", "classes lose")} no more than these.`),
    ],
  ];
}
