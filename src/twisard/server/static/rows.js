// A group's rows, a page at a time: as a table, as sentences, or as thumbnails.

import { call } from "./api.js";
import { button, count, el, load, named, put, table } from "./dom.js";

const PAGE_ROWS = 24; // Fills a grid of 2, 3, 4 or 6 columns.
const MOST_COLUMNS = 10; // A wider table shows those that are odd in some row, most often first.

export function rowsPanel(group, columns, onChoice) {
  const [shown, more] = [el("div"), el("div", { class: "more" })];
  const rows = [];
  const layout = columns.length > 1 ? asTable : { text: asSentences, image: asPhotos }[columns[0].kind] ?? asTable;
  let nAsked = 0;

  function box(row) {
    function onchange({ target }) {
      group.chosen[target.checked ? "add" : "delete"](row.id);
      onChoice();
    }
    const label = `Choose row ${group.ids.indexOf(row.id) + 1}`;
    return el("input", { type: "checkbox", checked: group.chosen.has(row.id), "aria-label": label, onchange });
  }
  const draw = () => put(shown, layout(rows, box, columns, group));

  function next() {
    return load(more, "Loading rows…", async () => {
      const nBefore = rows.length;
      rows.push(...(await call("review/rows", { ids: group.ids.slice(nAsked, nAsked + PAGE_ROWS) })).rows);
      nAsked += PAGE_ROWS;
      draw();
      if (nBefore) shown.querySelectorAll("input")[nBefore]?.focus();
      const nLeft = group.ids.length - nAsked;
      return nLeft > 0 && button(`Show more (${count(nLeft, "row")} left)`, next);
    });
  }
  next();

  return {
    node: [shown, more],
    choose(all) {
      group.chosen = new Set(all ? group.ids : []);
      draw();
      onChoice();
    },
  };
}

const repeats = (row) => row.copies > 1 && el("small", { class: "tag" }, `seen ${count(row.copies, "time")}`);
const origin = (row) => row.source !== "" && el("small", { class: "origin", title: row.source }, el("bdi", {}, row.source));

function cell(value, kind, row) {
  if (value === null) return el("em", { class: "quiet" }, "empty");
  if (kind === "image") return el("img", { src: value, alt: row.source || "An uploaded photo" });
  return el("bdi", { class: kind }, value);
}

function asTable(rows, box, columns, group) {
  const odd = [...group.contrasts, ...rows.flatMap((row) => row.odd)].map((each) => each.column);
  const interest = columns.map(({ name, kind }) =>
    ["text", "image"].includes(kind) ? odd.length + 1 : odd.filter((column) => column === name).length,
  );
  let kept = [...columns.keys()];
  if (columns.length > MOST_COLUMNS) {
    const nOdd = interest.filter(Boolean).length;
    kept = kept.sort((a, b) => interest[b] - interest[a]).slice(0, Math.max(MOST_COLUMNS, nOdd));
  }
  const hasOrigins = rows.some((row) => row.source || row.copies > 1);
  const lines = rows.map((row) => [
    el("label", {}, box(row)),
    ...kept.map((place) => {
      const value = cell(row.cells[place], columns[place].kind, row);
      const reason = row.odd.find(({ column }) => column === columns[place].name);
      return reason ? [el("mark", {}, value), el("small", {}, reason.usual)] : value;
    }),
    named(row.nearest),
    ...(hasOrigins ? [[origin(row), repeats(row)]] : []),
  ]);
  const headings = ["Use", ...kept.map((place) => named(columns[place].name)), "Nearest", ...(hasOrigins ? ["From"] : [])];
  return [
    table("The group's rows", headings, lines),
    kept.length < columns.length && el("p", { class: "quiet" }, `${count(columns.length - kept.length, "more column")} with nothing odd in these rows.`),
  ];
}

function asSentences(rows, box) {
  const item = (row) =>
    el(
      "li",
      {},
      el("label", {}, box(row), el("span", {}, cell(row.cells[0], "text", row), repeats(row))),
      el("div", { class: "quiet" }, el("small", {}, "nearest to ", named(row.nearest)), row.example && el("q", {}, el("bdi", {}, row.example))),
    );
  return el("ul", { class: "sentences" }, rows.map(item));
}

function asPhotos(rows, box) {
  const item = (row) =>
    el(
      "li",
      {},
      el("label", {}, box(row), cell(row.cells[0], "image", row)),
      origin(row),
      repeats(row),
      el("div", { class: "beside" }, row.example && el("img", { src: row.example, alt: "A known photo of that class" }), el("small", {}, "nearest to ", named(row.nearest))),
    );
  return el("ul", { class: "photos" }, rows.map(item));
}
