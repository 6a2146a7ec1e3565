// The review page's frame: which view is shown, and word of what happened.

import { call } from "./api.js";
import { checksView } from "./checks.js";
import { classesView } from "./classes.js";
import { button, el, load, put } from "./dom.js";
import { places } from "./drafts.js";
import { groupsView } from "./groups.js";
import { historyView } from "./history.js";
import { overviewView } from "./overview.js";

const VIEWS = {
  "#groups": ["review/groups", "Grouping the unknown rows…", groupsView],
  "#checks": ["review/checks", "Loading…", checksView],
  "#classes": ["review/classes", "Looking through the examples…", classesView],
  "#overview": ["review/overview", "Loading…", overviewView],
  "#history": ["review/changes", "Loading…", historyView],
};
const POLL_MILLISECONDS = 3000;

const main = document.querySelector("main");
const [notice, news] = ["notice", "news"].map((id) => document.getElementById(id));
let seen = null;

const page = {
  /** Load the view again, with a word on why. */
  async refresh(...words) {
    if (words.length) places.clear(["group"]); // After a change, the largest group is next.
    put(notice, words.length > 0 && el("div", { class: "banner done" }, words));
    await show();
    (main.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  },
};

function showCounts(state) {
  for (const name of ["n_waiting", "n_checks"]) document.getElementById(name).textContent = state[name].toLocaleString("en");
}

function show() {
  const hash = location.hash in VIEWS ? location.hash : "#groups";
  const [path, words, view] = VIEWS[hash];
  for (const link of document.querySelectorAll("header a")) link.ariaCurrent = link.hash === hash ? "page" : null;
  seen = null;
  put(news);
  return load(main, words, async () => {
    const state = (seen = await call(path));
    document.getElementById("model").textContent = state.model;
    showCounts(state);
    return view(state, page);
  });
}

/** Nothing moves under the reviewer's hands: news is only offered. */
async function poll() {
  const before = seen;
  if (before && !document.hidden && !document.querySelector("dialog")) {
    const words = await call("review/status").then(
      (now) => {
        showCounts(now);
        if (now.version !== before.version) return "The model has changed since this page was loaded.";
        if ("groups" in before && now.last_row > before.last_row) return "More unknown rows have come in.";
        return "groups" in before && now.n_waiting !== before.n_waiting && "The waiting rows have changed.";
      },
      () => "The server does not answer.",
    );
    if (seen === before && words !== (news.querySelector("p")?.textContent ?? false)) {
      put(news, words && el("div", { class: "banner" }, el("p", {}, words), button("Refresh", () => page.refresh())));
    }
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

// The second click of a double click would land on whatever the first one brought up.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && (event.preventDefault(), event.stopPropagation()), true);
addEventListener("hashchange", () => page.refresh());
show().then(poll);
