// The classes, the share rejected over time, the spot checks, and drift.

import { card, count, el, moment, named, percent, svg, table } from "./dom.js";

const FEWEST_SLOTS = 20; // So that a first bar isn't as wide as the chart.
const CAUSES = {
  "new class": "It looks like a new class.",
  "known classes moved": "The known classes seem to have moved.",
  "empty columns": "Some columns have gone empty.",
  "frozen feed": "The same row has come again and again.",
};

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);

export function overviewView(state) {
  const [nRows, nRejected] = [sum(state.bars, "n_rows"), sum(state.bars, "n_rejected")];
  const figure = (value, words) => el("div", { class: "card" }, el("strong", {}, value.toLocaleString("en")), el("small", {}, words));
  const most = state.classes.reduce((largest, each) => Math.max(largest, each.n_rows), 1);
  const line = ({ label, n_rows }) => [named(label), n_rows.toLocaleString("en"), el("meter", { value: n_rows, max: most, "aria-hidden": "true" })];
  return [
    el("div", { class: "figures" }, figure(state.classes.length, "classes"), figure(nRows, "rows answered"), figure(nRows ? percent(nRejected / nRows) : "none", "rejected"), figure(state.n_waiting, "unknown rows waiting")),
    card("Share rejected", nRows ? chart(state) : el("p", { class: "quiet" }, "No rows have been answered yet.")),
    state.doubtful && card("Doubtful rows", doubtful(state.doubtful)),
    card("Spot checks", checked(state)),
    card("Drift", earlierDrift(state.earlier_drift), drift(state.drift, state.rate)),
    card("Classes", table("Classes", ["Class", "Rows learned", ""], state.classes.map(line))),
  ];
}

function chart({ bars, bar_minutes, rate }) {
  const share = (bar) => bar.n_rejected / (bar.n_rows || 1);
  const top = Math.min(1, Math.ceil(10 * Math.max(...bars.map(share), 2 * (rate ?? 0), 0.01)) / 10);
  const width = Math.max(bars.length, FEWEST_SLOTS);
  const first = width - bars.length;
  const words = (bar) => `${moment(bar.time)}: ${percent(share(bar))} of ${count(bar.n_rows, "row")}`;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${top}`, preserveAspectRatio: "none", role: "img", "aria-label": `The latest bar is ${words(bars.at(-1))}` },
    bars.map((bar, place) => svg("rect", { x: first + place + 0.1, width: 0.8, y: top - share(bar), height: share(bar) }, svg("title", {}, words(bar)))),
    rate !== null && svg("line", { x2: width, y1: top - rate, y2: top - rate }),
  );
  const ends = (...texts) => texts.map((text) => el("small", {}, text));
  const span = bar_minutes < 60 ? count(bar_minutes, "minute") : count(bar_minutes / 60, "hour");
  return [
    el("div", { class: "chart" }, el("div", { class: "scale" }, ends(percent(top), "0%")), drawing, el("div", { class: "line" }, ends(moment(bars[0].time - 60 * bar_minutes * first), moment(bars.at(-1).time)))),
    el("p", { class: "quiet" }, `Each bar is ${span}.`, rate !== null && ` The dashed line is the ${percent(rate)} of known rows that may be rejected by chance.`),
  ];
}

function doubtful({ n_rows, of_rows }) {
  return [
    el("p", {}, `${n_rows.toLocaleString("en")} of ${count(of_rows, "row")} since the server started.`),
    el("p", { class: "quiet" }, "These look familiar, but their classes are too close to call, so they got none. They are no sign of a new class: they don't count as rejected, and don't wait for review."),
  ];
}

function checked({ checked: { wrong, rejected }, rate }) {
  if (!wrong && !rejected) return el("p", { class: "quiet" }, "Label the rows under Spot checks to see how often the answers are wrong.");
  const line = (share, words) =>
    share && el("p", {}, el("strong", {}, percent(share.n_rows / share.of_rows)), ` ${words}: ${share.n_rows.toLocaleString("en")} of ${share.of_rows.toLocaleString("en")} checked. The true share is probably from ${percent(share.low)} to ${percent(share.high)}.`);
  return [line(wrong, "of the rows that were given a class got a wrong one"), line(rejected, `of the rows of known classes were rejected${rate === null ? "" : `, where ${percent(rate)} is the aim`}`)];
}

const earlierDrift = (alarm) =>
  alarm && el("div", { class: "banner" }, el("p", {}, el("strong", {}, `Drift was found on ${moment(alarm.time)}. `), CAUSES[alarm.cause], " Later rows have not yet shown that it is over."));

function drift(watch, rate) {
  if (!watch) return el("p", { class: "quiet" }, "This model has no scores of known rows to compare new ones with.");
  if (!watch.rows) return el("p", { class: "quiet" }, "No rows have come since the server started or the model was replaced.");
  const rows = `${count(watch.rows, "row")} since the server started or the model was replaced`;
  const mix = watch.mix_changed && el("p", {}, "The classes come in other shares than they did in training. That is not counted as drift.");
  const say = (kind, words) => [el("div", { class: `banner ${kind}` }, el("p", {}, words)), mix];
  if (watch.verdict === "none") return say("done", `No drift was found in ${rows}.`);
  if (watch.verdict === "too few rows") return say("plain", `Too few rows to tell: ${rows}.`);
  if (watch.verdict === "signs") return say("", `There are signs of drift, though too few for an alarm. Of ${rows}, ${percent(watch.unknown_rows / watch.rows)} were rejected, where ${percent(rate)} is usual.`);
  const moved = Object.keys(watch.columns);
  return [
    el("div", { class: "banner" }, el("p", {}, el("strong", {}, "The rows have drifted. "), CAUSES[watch.cause])),
    el("p", {}, `It began at about row ${watch.began_row.toLocaleString("en")} of ${rows}.`),
    moved.length > 0 && el("p", {}, "Columns that moved: ", moved.map((column) => [el("mark", {}, column), " "])),
    mix,
  ];
}
