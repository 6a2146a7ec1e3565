// The dialog that shows what a change would do, and then makes it.

import { call } from "./api.js";
import { busy, button, count, el, failure, named, percent, stepDialog, table } from "./dom.js";
import { answers, names, places, ticks } from "./drafts.js";
import { deed, undoButton } from "./history.js";
import { className, foldedRows } from "./rows.js";

const CONFLICT = 409;
const MOST_CLASSES = 5; // Besides any that get worse.
const VERBS = { learn: "Learn and save", reject: "Mark as junk", discard: "Discard", check: "Save", relabel: "Move and save", rename: "Rename", join: "Join", erase: "Erase for good" };

const banner = (kind, ...words) => el("div", { class: `banner ${kind}` }, el("p", {}, words));
const newId = () => [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** Preview a proposal, and make it if the reviewer agrees. `typed` are the drafts of fields that it uses up. */
export function decide(proposal, state, page, typed = []) {
  const { dialog, show, cancel } = stepDialog("Before the change");
  const change = newId();
  const look = () => button("Look again", () => (dialog.close(), page.refresh()));

  function fail(error) {
    if (error.status !== CONFLICT) return show([el("h2", {}, "That did not work"), failure(error)], cancel("Close"));
    const kept = el("p", {}, "Nothing was changed. Your ticks and names are kept.");
    show([el("h2", {}, "Someone else got there first"), failure(error), kept], button("Preview again", preview), look());
  }

  async function save(seen) {
    show(busy("Saving…"));
    let made;
    try {
      made = await call("review/changes", { ...proposal, change, version: seen.version });
    } catch (error) {
      if (!error.isUnanswered) return fail(error);
      // The server makes a change only once, so asking again is safe.
      const words = "The server's reply did not arrive, so the change may have been saved or not. Asking again finds out, and never makes it twice.";
      return show([el("h2", {}, "Not sure that it was saved"), el("p", {}, words)], look(), button("Ask again", () => save(seen), { class: "primary" }));
    }
    const ids = proposal.ids ?? proposal.examples ?? [];
    for (const draft of [ticks, answers, names]) draft.clear([...ids, ...typed]);
    if (proposal.action === "rename") places.set(["class"], made.label);
    if (proposal.action === "erase") names.clear(["search"]);
    dialog.close();
    const skipped = seen.n_skipped > 0 && ` ${count(seen.n_skipped, "unreadable row")} could not be learned.`;
    page.refresh(el("p", {}, deed(made, state), " Saved.", skipped), seen.can_be_undone && undoButton(made, { ...state, version: made.version }, page));
  }

  function useName(name) {
    proposal = { ...proposal, name: String(name) };
    preview();
  }

  async function preview() {
    show(busy("Trying it on a copy of the model…"), cancel());
    try {
      const seen = await call("review/preview", proposal);
      const confirm = button(VERBS[seen.action], () => save(seen), { class: "primary" });
      const changed = seen.version !== state.version && banner("", "The model has changed since you loaded this page. The preview is of the latest.");
      const doubts = (seen.new ?? []).flatMap((each) => nameDoubts(each, !proposal.names && useName));
      const back = cancel();
      show([question(seen, state), changed, doubts, seen.classes && effects(seen, state)], back, confirm);
      const isRisky = changed || doubts.length || !seen.can_be_undone || seen.classes?.some(isHurt) || (isJunk(seen, state) && seen.recognised.length);
      if (isRisky) back.focus({ preventScroll: true }); // Enter alone does no harm.
    } catch (error) {
      fail(error);
    }
  }
  preview();
}

const isHurt = ({ verdict }) => verdict === "worse" || verdict === "may be worse";
const isJunk = ({ action, label }, state) => action === "reject" || label === state.junk;

function question(seen, state) {
  const { action, n_rows, label, old_label } = seen;
  const [rows, examples] = [count(n_rows, "row"), count(n_rows, "example")];
  const ask = (title, ...words) => [el("h2", {}, title), words.map((each) => each && el("p", {}, each))];
  const target = label !== null && [seen.new?.length ? "the new class " : "the known class ", named(label), "?"];
  if (action === "discard") return ask(`Discard ${rows}?`, "They leave the queue, and the model stays as it is. One that comes again will wait again.");
  if (action === "erase") {
    const encoding = !seen.holds_all && "This model holds only a sample of its rows, so its encoding stays. If these were in the training table, its ranges and averages still reflect them.";
    return ask(`Erase ${examples} for good?`, "They are taken out of the model, its state and the queue. This can't be undone.", encoding);
  }
  if (action === "rename") return ask(["Rename ", named(old_label), " to ", named(label), "?"]);
  if (action === "join") {
    const final = !seen.can_be_undone && "The model doesn't hold all of those rows apart, so this can't be undone.";
    return ask(["Join ", named(old_label), " to ", named(label), "?"], [`Its ${rows} become rows of `, named(label), "."], final);
  }
  if (action === "check") return ask(`Save ${count(n_rows, "checked row")}?`, seen.new.length > 0 && ["New classes: ", seen.new.map((each) => [named(each.label), " "])]);
  if (isJunk(seen, state)) return ask(`Mark ${rows} as junk?`, "They are kept as examples of what to reject. Later groups like them are marked, and listed last.");
  if (label === null) return ask(`Learn ${rows} as normal?`);
  if (action === "relabel") return ask([`Move ${examples} to `, target]);
  return ask(seen.new.length ? [`Learn ${rows} as `, target] : [`Add ${rows} to `, target]);
}

function nameDoubts({ label, alike, has_invisible }, useName) {
  const instead = (other) => button(["Use ", named(other)], () => useName(other));
  return [
    has_invisible && banner("", "The name ", named(label), " has characters that can't be seen."),
    alike.length > 0 &&
      el("div", { class: "banner" }, el("p", {}, named(label), " is nearly the name of a known class: ", alike.map((each, place) => [place > 0 && ", ", named(each)]), ". Is it meant to be another class?"), useName && alike.slice(0, 3).map(instead)),
  ].filter(Boolean);
}

function verdict(classes) {
  const n = (kind) => classes.filter((each) => each.verdict === kind).length;
  if (n("worse")) return banner("error", `${count(n("worse"), "known class gets", "known classes get")} clearly worse.`);
  if (n("may be worse")) return banner("", `${count(n("may be worse"), "known class", "known classes")} may get worse. There are too few rows to be sure.`);
  if (n("too few rows")) return banner("plain", `No known class is seen to get worse, but ${count(n("too few rows"), "class has", "classes have")} too few rows to tell.`);
  return banner("done", "No known class gets worse by 5 points or more.");
}

function effects(seen, state) {
  const { classes, recalls, recognised, removed, n_skipped } = seen;
  const byLoss = classes.toSorted((a, b) => isHurt(b) - isHurt(a) || a.after - a.before - (b.after - b.before));
  const listed = byLoss.slice(0, Math.max(MOST_CLASSES, classes.filter(isHurt).length));
  const line = (each) => [named(each.label), each.n_rows.toLocaleString("en"), percent(each.before), isHurt(each) ? el("mark", {}, `${percent(each.after)}, ${each.verdict}`) : percent(each.after)];
  const own = seen.new.length === 1 && seen.action !== "rename" ? recalls[seen.new[0].label] : undefined;
  const accepted = ({ label, ids }) =>
    el("div", { class: `banner ${label === seen.label ? "plain" : ""}` }, foldedRows([`${count(ids.length, "other waiting row")} would be taken for `, className(label, state)], () => ids, state));
  return [
    n_skipped > 0 && banner("", `${count(n_skipped, "row is", "rows are")} empty or unreadable, and can't be learned. They go on waiting.`),
    own !== undefined && el("p", {}, `${percent(own)} of its rows would be recognised, each left out in turn.`),
    removed.length > 0 && seen.old_label === null && banner("", "No rows would be left of ", removed.map((each) => [named(each), " "])),
    recognised.slice(0, MOST_CLASSES).map(accepted),
    recognised.length > MOST_CLASSES && el("p", {}, `Waiting rows would be taken for ${count(recognised.length - MOST_CLASSES, "more class", "more classes")} too.`),
    recognised.length > 0 && el("p", { class: "quiet" }, "Check that they belong there. They go on waiting, listed under their new class."),
    classes.length > 0 && seen.action !== "rename" && [
      verdict(classes),
      table("Known classes", ["Known class", "Rows tried", "Named rightly now", "Afterwards"], listed.map(line)),
      listed.length < classes.length && el("p", { class: "quiet" }, `The other ${count(classes.length - listed.length, "class loses", "classes lose")} no more than these.`),
    ],
  ];
}
