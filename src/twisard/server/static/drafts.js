// What the reviewer has ticked and typed, and not yet saved. It is filed under each row's ID, so it lasts through
// other views, a reload, a conflict, and a new grouping of the rows. It lives in this tab alone.

const KEY = "twisard drafts";
const MOST = 20000; // Entries of each kind: a few full queues, and well within what a browser stores.
const saved = JSON.parse(sessionStorage.getItem(KEY)) ?? {};

/** A map from IDs to values, which forgets its oldest entries when it is full. */
function draft(kind) {
  const entries = new Map(saved[kind]);
  function change(work) {
    work();
    for (const id of [...entries.keys()].slice(0, -MOST)) entries.delete(id);
    saved[kind] = [...entries];
    try {
      sessionStorage.setItem(KEY, JSON.stringify(saved));
    } catch {
      // With no room left, the draft lasts until the page is reloaded.
    }
  }
  return {
    get: (id) => entries.get(id),
    set: (ids, value) => change(() => ids.forEach((id) => entries.set(id, value))),
    clear: (ids) => change(() => ids.forEach((id) => entries.delete(id))),
  };
}

export const [ticks, names, answers, places] = ["ticks", "names", "answers", "places"].map(draft);

/** The name that was typed for most of these rows, if it was for at least half of them. */
export function typedName(ids) {
  const typed = ids.map(names.get);
  const counts = new Map();
  for (const name of typed) counts.set(name, (counts.get(name) ?? 0) + 1);
  return typed.find((name) => name !== undefined && 2 * counts.get(name) >= ids.length);
}
