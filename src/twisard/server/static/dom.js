// Building the page. Strings only ever become text nodes, so users' text stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return put(node, children);
}

/** Replace a node's children. Lists are flattened, and false and null are skipped. */
export function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (text, onclick, attributes = {}) => el("button", { type: "button", onclick, ...attributes }, text);

/** A class or column, set apart so that right-to-left text can't reorder the words around it. */
export const named = (label) => el("bdi", { class: "name" }, String(label));

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

export const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;

export const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const card = (title, ...children) => el("section", { class: "card" }, el("h2", {}, title), children);

export const busy = (words) => el("p", { class: "busy", role: "status" }, words);

export const empty = (title, ...words) => el("div", { class: "empty" }, el("h2", {}, title), el("p", {}, words));

export function failure(error, retry, words = "Try again") {
  const text = error.message.charAt(0).toUpperCase() + error.message.slice(1).replace(/([^.?])$/, "$1.");
  return el("div", { class: "banner error", role: "alert" }, el("p", {}, text), retry && button(words, retry));
}

/** A table that scrolls sideways by itself, by keyboard too. */
export function table(label, headings, rows) {
  const heading = el("tr", {}, headings.map((each) => el("th", { scope: "col" }, each)));
  const lines = rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell))));
  const whole = el("table", {}, el("thead", {}, heading), el("tbody", {}, lines));
  return el("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": label }, whole);
}

/** Show that `work` is under way in `node`, and then its result, or its error with a way to try again. */
export async function load(node, words, work) {
  const waiting = busy(words);
  put(node, waiting);
  const result = await work().catch((error) => failure(error, () => load(node, words, work)));
  if (waiting.parentNode === node) put(node, result); // Otherwise something later has taken its place.
}

/** Open a dialog, which goes when it closes. */
export function modal(title, ...children) {
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() }, children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A dialog whose content is replaced step by step. A step with no buttons can't be closed. */
export function stepDialog(title) {
  const body = el("div");
  const dialog = modal(title, body);
  dialog.addEventListener("cancel", (event) => !body.querySelector("button") && event.preventDefault());
  function show(content, ...buttons) {
    put(body, content, buttons.length > 0 && el("div", { class: "line end" }, buttons));
    buttons.at(-1)?.focus({ preventScroll: true });
  }
  return { dialog, show, cancel: (words = "Cancel") => button(words, () => dialog.close()) };
}

/** The names that a field with `list="classes"` offers. */
export const classList = (state, ...more) =>
  el("datalist", { id: "classes" }, [...state.classes.map(({ label }) => label), ...more].map((label) => el("option", { value: String(label) })));

/** A list of `items` beside the `panel` of the chosen one. The list is one stop for Tab, however long it is. */
export function masterAndDetail(noun, items, summary, panel, first, footnote) {
  const detail = el("section", { class: "detail", "aria-label": "The chosen one" });
  const buttons = items.map((item, index) => button(summary(item), () => (open(index), detail.querySelector("h2").focus())));
  function open(index) {
    buttons.forEach((each, place) => Object.assign(each, { ariaCurrent: place === index ? "true" : null, tabIndex: place === index ? 0 : -1 }));
    put(detail, panel(items[index]));
  }
  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const next = buttons.indexOf(event.target) + step;
    if (!buttons[next]) return;
    event.preventDefault();
    open(next);
    buttons[next].focus();
  }
  open(first);
  requestAnimationFrame(() => buttons[first].scrollIntoView({ block: "nearest", inline: "nearest" }));
  const list = el("div", { class: "groups", role: "toolbar", "aria-label": `${noun}; move with the arrow keys`, onkeydown }, buttons);
  return el("div", { class: "split" }, el("div", {}, list, footnote), detail);
}
