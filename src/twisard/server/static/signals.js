// A signal beside a known one: their outlines on one scale, the reasons, their spectra, and playing sounds.

import { JSON_BODY, call, send } from "./api.js";
import { button, count, el, load, named, put, svg } from "./dom.js";

const MARGIN = 0.04; // Of a plot's height, so that a line at the end of the scale is whole.
const MOST_OPENED = 8; // Further channels are folded away, so that the reasons and spectra stay in sight.
const TICKS = [0, 0.25, 0.5, 0.75, 1];

const rounded = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function length({ n_samples, is_cut }, rate) {
  const seconds = n_samples / rate;
  const words = !rate ? count(n_samples, "sample") : seconds < 1 ? `${rounded(1000 * seconds)} ms` : `${rounded(seconds)} s`;
  return `${is_cut ? "the first " : ""}${words.replace(" ", "\u00a0")}`;
}

function plot(label, width, nLevels, ...shapes) {
  const viewBox = `0 ${-nLevels * (1 + MARGIN)} ${width} ${nLevels * (1 + 2 * MARGIN)}`;
  return svg("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label }, shapes);
}

/** Out along the greatest values and back along the least. A gap ends one shape and begins the next. */
function outline([lows, highs], kind) {
  const runs = [[]];
  lows.forEach((low, step) => (low === null ? runs.push([]) : runs.at(-1).push(step)));
  const along = (steps, levels) => steps.map((step) => `${step + 0.5},${-levels[step]}`).join(" ");
  const shapes = runs.filter((run) => run.length).map((run) => `M${along(run, highs)} ${along(run.toReversed(), lows)}Z`);
  return svg("path", { class: kind, d: shapes.join("") });
}

// The page's policy allows no media from addresses, and an <audio> element could not send the token.
let speaker = null;
let playing = null;

function playButton(id, column, whose) {
  const node = button("", () => (playing?.node === node ? playing.stop() : play()), { class: "play" });
  const problem = el("small", { role: "alert" });
  const say = (word) => (put(node, word).ariaLabel = `${word} ${whose}`);

  async function play() {
    playing?.stop();
    const source = new AudioBufferSourceNode((speaker ??= new AudioContext()));
    // A sound ends when its button leaves the page, as nothing could stop it then.
    const watcher = new MutationObserver(() => node.isConnected || own.stop());
    const own = { node, stop: () => playing === own && ((playing = null), watcher.disconnect(), source.disconnect(), say("Play")) };
    watcher.observe(document.body, { childList: true, subtree: true });
    playing = own;
    say("Stop");
    put(problem);
    try {
      const response = await send("review/sound", JSON.stringify({ id, column }), JSON_BODY);
      if (!response.ok) throw new Error((await response.json()).error);
      source.buffer = await speaker.decodeAudioData(await response.arrayBuffer());
      if (playing !== own) return;
      source.addEventListener("ended", own.stop);
      source.connect(speaker.destination);
      source.start();
    } catch (error) {
      own.stop();
      put(problem, `It can't be played: ${error.message}`);
    }
  }
  say("Play");
  return [node, problem];
}

/** The signal in one `column` of a `row`, which the page calls row `place`. */
export function signalFigure(signal, row, column, place, isListed = true) {
  const { own, known, channels, rate, n_steps, n_levels } = signal;
  const heading = (kind, words, facts, id, whose) =>
    el("div", { class: `side ${kind}` }, el("small", {}, words, facts && ` · ${length(facts, rate)}`), facts && signal.is_sound && playButton(id, column, whose));
  const absent = signal.is_missing ? "Empty, damaged or too short" : "No copy of it was kept";
  function channel({ name, is_odd, low, high, ...sides }) {
    const drawn = (kind, whose) => plot(`${name} of ${whose}, on a scale from ${low} to ${high}`, n_steps, n_levels, outline(sides[kind], kind));
    const title = el("bdi", {}, name);
    return [
      el("div", { class: "channel" }, is_odd && signal.n_channels > 1 ? el("mark", {}, title) : title, low && el("small", {}, `${low} to ${high}`)),
      drawn("own", `row ${place}`),
      known && drawn("known", "the known one"),
    ];
  }
  const nHidden = channels.length && signal.n_channels - channels.length;
  return el(
    "figure",
    { class: known ? "signal paired" : "signal" },
    el(
      "div",
      { class: "plots" },
      heading("own", own ? "This one" : absent, own, row.id, `row ${place}`),
      known && heading("known", ["Known ", named(known.label)], known, known.id, `the known sound beside row ${place}`),
      channels.map(channel),
    ),
    el(
      "figcaption",
      {},
      signal.reasons.map(({ text }) => el("div", {}, el("bdi", {}, text))),
      nHidden > 0 && isListed && el("small", {}, `Open the row to see its other ${count(nHidden, "channel")}.`),
    ),
  );
}

function spectrum({ name, low, high, ...sides }, { known, rate, reasons, n_levels, is_sound }) {
  const [nBins, highest] = [sides.own.length, (rate ?? 1) / 2];
  if (!nBins) return null;
  const curve = (kind) => svg("polyline", { class: kind, points: sides[kind].map((level, bin) => `${bin + 1},${-level}`).join(" ") });
  const bands = reasons.filter(({ channel, band }) => channel === name && band).map(({ band }) => band.map((edge) => (nBins * edge) / highest));
  const shade = ([from, to]) => svg("rect", { x: from, width: to - from, y: -2 * n_levels, height: 3 * n_levels });
  const unit = rate ? "Hz" : "cycles per sample";
  const key = (kind, ...words) => el("small", { class: `key ${kind}` }, words);
  return el(
    "figure",
    { class: "signal" },
    el("figcaption", { class: "line" }, el("strong", {}, "Spectrum of ", el("bdi", {}, name), is_sound && ", at equal loudness"), key("own", "this one"), known && key("known", "known ", named(known.label)), bands.length > 0 && key("band", "named in a reason")),
    el(
      "div",
      { class: "chart spectrum" },
      el("div", { class: "scale" }, el("small", {}, `${high} dB`), el("small", {}, `${low} dB`)),
      plot(`The spectrum of ${name}, from 0 to ${rounded(highest)} ${unit}`, nBins, n_levels, bands.map(shade), curve("known"), curve("own")),
      el("div", { class: "line" }, TICKS.map((share) => el("small", {}, rounded(share * highest)))),
      el("small", { class: "unit" }, unit),
    ),
  );
}

/** Every channel, and the spectra of those that the reasons name. */
export function signalDetail(row, column, place) {
  const node = el("div", { class: "signal-detail" });
  load(node, "Loading the signal…", async () => {
    const signal = await call("review/signal", { id: row.id, column });
    const first = new Set(signal.channels.toSorted((a, b) => b.is_odd - a.is_odd).slice(0, MOST_OPENED));
    const part = (isFirst, reasons) => signalFigure({ ...signal, reasons, channels: signal.channels.filter((each) => first.has(each) === isFirst) }, row, column, place, false);
    const nOthers = signal.channels.length - first.size;
    return [
      part(true, signal.reasons),
      signal.spectra.map((each) => spectrum(each, signal)),
      nOthers > 0 && el("details", {}, el("summary", {}, `The other ${count(nOthers, "channel")}`), part(false, [])),
    ];
  });
  return node;
}
