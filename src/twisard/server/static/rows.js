// A list of rows, a page at a time: as a table, as sentences, as thumbnails or as signals. Each opens to show all of it.

import { call } from "./api.js";
import { button, count, el, load, modal, named, put, table } from "./dom.js";
import { ticks } from "./drafts.js";
import { signalDetail, signalFigure } from "./signals.js";

const PAGE_ROWS = 24; // Fills a grid of 2, 3, 4 or 6 columns.
const MOST_COLUMNS = 10; // A wider table shows those that are odd in some row, most often first.
const MOST_CHARACTERS = 300; // Of a text in a list.
const MOST_BESIDE = 2; // Cells above a signal in a list, such as a window's first row and its time.

/**
 * Show the rows with these `ids`: numbers for rows of the queue, and strings for examples.
 * `control(row, place)` makes what stands before each row, and `onRows(rows)` hears of those that are loaded.
 */
export function rowsPanel(ids, state, { control = () => null, contrasts = [], onRows = () => {} } = {}) {
  const [shown, more] = [el("div"), el("div", { class: "more" })];
  const rows = [];
  let nAsked = 0;

  function draw() {
    const alone = state.columns.length === 1 && { text: asSentences, image: asPhotos, signal: asSignals }[state.columns[0].kind];
    const layout = rows.some((row) => row.cells === null) ? asForeign : alone || asTable;
    const placeOf = (row) => ids.indexOf(row.id) + 1;
    const context = { state, contrasts, placeOf, control: (row) => control(row, placeOf(row)), open: (row) => opener(row, placeOf(row), state) };
    put(shown, rows.length > 0 && layout(rows, context));
  }

  function next() {
    return load(more, "Loading rows…", async () => {
      const nBefore = rows.length;
      const path = typeof ids[0] === "string" ? "review/examples" : "review/rows";
      rows.push(...(await call(path, { ids: ids.slice(nAsked, nAsked + PAGE_ROWS) })).rows);
      nAsked += PAGE_ROWS;
      draw();
      onRows(rows);
      if (nBefore) shown.querySelectorAll("input")[nBefore]?.focus();
      const nLeft = ids.length - nAsked;
      return nLeft > 0 && button(`Show more (${count(nLeft, "row")} left)`, next);
    });
  }
  if (ids.length) next();
  return { node: [shown, more], draw };
}

/** Rows with a tick each. One that the reviewer hasn't touched is ticked if `byDefault`. */
export function choosingPanel(ids, state, { byDefault, contrasts, noun = "row", onChoice }) {
  const chosen = () => ids.filter((id) => ticks.get(id) ?? byDefault);
  const tally = el("span", { role: "status" });
  function update() {
    tally.textContent = `${chosen().length.toLocaleString("en")} of ${count(ids.length, noun)} chosen`;
    onChoice(chosen());
  }
  function control(row, place) {
    const onchange = ({ target }) => (ticks.set([row.id], target.checked), update());
    return el("input", { type: "checkbox", checked: ticks.get(row.id) ?? byDefault, "aria-label": `Choose row ${place}`, onchange });
  }
  const rows = rowsPanel(ids, state, { control, contrasts });
  const choose = (words, all) => button(words, () => (ticks.set(ids, all), rows.draw(), update()), { class: "link" });
  update();
  return { chosen, node: [el("div", { class: "line choosing" }, tally, choose("Choose all", true), choose("Choose none", false)), rows.node] };
}

/** Rows that are loaded only when the reviewer asks to see them. */
export function foldedRows(words, getIds, state) {
  const inside = el("div");
  const fill = () => load(inside, "Loading rows…", async () => rowsPanel(await getIds(), state).node);
  return el("details", { ontoggle: ({ target }) => target.open && !inside.firstChild && fill() }, el("summary", {}, words), inside);
}

export const className = (label, state) => (label === state.junk ? el("em", {}, "junk") : named(label));

const repeats = (row) => row.copies > 1 && el("small", { class: "tag" }, `seen ${count(row.copies, "time")}`);
const origin = (row) => row.source !== "" && el("small", { class: "origin", title: row.source }, el("bdi", {}, row.source));
const short = (text) => (text.length > MOST_CHARACTERS ? `${[...text].slice(0, MOST_CHARACTERS).join("")}…` : text);

/** An example's class, or the nearest class of a waiting row. */
function standing(row, state) {
  if (!row.labels) return row.nearest != null && el("small", {}, "nearest to ", named(row.nearest));
  const doubt = row.suggested !== null && el("small", {}, el("mark", {}, "looks like ", named(row.suggested)));
  return [el("small", {}, row.labels.map((label) => [className(label, state), " "])), doubt];
}

function cell(value, kind, row) {
  if (value === null) return el("em", { class: "quiet" }, "empty");
  if (kind === "image") return el("img", { src: value, alt: row.source || "An uploaded photo" });
  return el("bdi", { class: kind }, short(value));
}

function opener(row, place, state) {
  function open() {
    const photos = state.columns.map(({ kind }, at) => kind === "image" && row.cells?.[at] && el("img", { class: "large", src: row.cells[at], alt: "The photo" }));
    const signals = state.columns.map(({ name, kind }) => kind === "signal" && row.cells && signalDetail(row, name, place));
    const entry = (name, value) => value != null && value !== "" && [el("dt", {}, el("bdi", {}, name)), el("dd", { dir: "auto" }, value)];
    const isDrawn = (name) => state.columns.some((column) => column.name === name && ["image", "signal"].includes(column.kind));
    const cells = row.all.map(([name, value]) => entry(name, value ?? (isDrawn(name) ? null : el("em", { class: "quiet" }, "empty"))));
    const facts = [entry("ID", row.example_id && el("code", {}, row.example_id)), entry("From", row.source), entry("Seen", row.copies > 1 ? count(row.copies, "time") : null)];
    const close = button("Close", () => dialog.close(), { class: "primary" });
    const dialog = modal(`Row ${place}`, el("h2", { tabindex: -1, autofocus: true }, `Row ${place}`), standing(row, state), photos, signals, el("dl", {}, cells), el("dl", { class: "facts" }, facts), el("div", { class: "line end" }, close));
  }
  return button("Open", open, { class: "link open", "aria-label": `Open row ${place}` });
}

function asTable(rows, { state, contrasts, placeOf, control, open }) {
  const { columns } = state;
  const odd = [...contrasts, ...rows.flatMap((row) => row.odd)].map((each) => each.column);
  const interest = columns.map(({ name, kind }) =>
    ["text", "image", "signal"].includes(kind) ? odd.length + 1 : odd.filter((column) => column === name).length,
  );
  let kept = [...columns.keys()];
  if (columns.length > MOST_COLUMNS) {
    const nOdd = interest.filter(Boolean).length;
    kept = kept.sort((a, b) => interest[b] - interest[a]).slice(0, Math.max(MOST_COLUMNS, nOdd));
  }
  const hasOrigins = rows.some((row) => row.source || row.copies > 1);
  const lines = rows.map((row) => [
    el("div", { class: "lead" }, control(row), open(row)),
    ...kept.map((place) => {
      if (columns[place].kind === "signal") return signalFigure(row.cells[place], row, columns[place].name, placeOf(row));
      const value = cell(row.cells[place], columns[place].kind, row);
      const reason = row.odd.find(({ column }) => column === columns[place].name);
      return reason ? [el("mark", {}, value), el("small", {}, reason.usual)] : value;
    }),
    standing(row, state),
    ...(hasOrigins ? [[origin(row), repeats(row)]] : []),
  ]);
  const headings = ["Row", ...kept.map((place) => named(columns[place].name)), "Class", ...(hasOrigins ? ["From"] : [])];
  return [
    table("The rows", headings, lines),
    kept.length < columns.length && el("p", { class: "quiet" }, `Open a row to see its other ${count(columns.length - kept.length, "column")}.`),
  ];
}

function sentences(rows, { control, open }, text, beside) {
  const item = (row) => el("li", {}, el("label", {}, control(row), el("span", {}, text(row), repeats(row))), el("div", { class: "quiet" }, beside(row)), open(row));
  return el("ul", { class: "sentences" }, rows.map(item));
}

const asSentences = (rows, context) =>
  sentences(rows, context, (row) => cell(row.cells[0], "text", row), (row) => [standing(row, context.state), row.example && el("q", {}, el("bdi", {}, row.example))]);

/** Rows that a model with other columns left in the queue. */
const asForeign = (rows, context) => sentences(rows, context, (row) => cell(row.all.map(([name, value]) => `${name}: ${value ?? ""}`).join(", "), "text", row), origin);

function asPhotos(rows, { state, control, open }) {
  const item = (row) =>
    el(
      "li",
      {},
      el("label", {}, control(row), cell(row.cells[0], "image", row)),
      origin(row),
      repeats(row),
      el("div", { class: "beside" }, row.example && el("img", { src: row.example, alt: "A known photo of that class" }), el("div", {}, standing(row, state), open(row))),
    );
  return el("ul", { class: "photos" }, rows.map(item));
}

function asSignals(rows, { state, placeOf, control, open }) {
  const others = (row) => row.all.slice(1, 1 + MOST_BESIDE).map(([name, value]) => value !== null && el("small", {}, el("bdi", {}, short(`${name} ${value}`))));
  const item = (row) =>
    el(
      "li",
      {},
      el("div", { class: "line" }, el("label", { class: "line" }, control(row), `Row ${placeOf(row)}`), standing(row, state), others(row), origin(row), repeats(row), open(row)),
      signalFigure(row.cells[0], row, state.columns[0].name, placeOf(row)),
    );
  return el("ul", { class: "signals" }, rows.map(item));
}
