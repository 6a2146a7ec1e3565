// Calling the server. The token lives in this tab alone, and in no cookie, which other sites could ride on.

import { el, failure, modal } from "./dom.js";

const TOKEN = "twisard token";
let asking = null;

// The address that the server prints has the token. It is taken out, so that it is not bookmarked or shown.
const given = new URLSearchParams(location.search).get("token");
if (given !== null) {
  sessionStorage.setItem(TOKEN, given.replace(/[^!-~]/g, ""));
  history.replaceState(null, "", location.pathname + location.hash);
}

/** An error after which there is no telling whether the server did the work. */
const unanswered = (words) => Object.assign(new Error(words), { isUnanswered: true });

function askForToken(wasWrong) {
  return new Promise((resolve) => {
    const input = el("input", { type: "password", id: "token", required: true, pattern: "\\s*[!-~]+\\s*" });
    const form = el(
      "form",
      { method: "dialog", onsubmit: () => sessionStorage.setItem(TOKEN, input.value.trim()) },
      el("h2", {}, "This server needs its token"),
      el("p", {}, "Unless you gave it one, the token is in the address that it printed when it last started."),
      wasWrong && failure(new Error("that was not the token")),
      el("label", { for: "token" }, "Token"),
      el("div", { class: "line" }, input, el("button", { class: "primary" }, "Continue")),
    );
    modal("Sign in", form).addEventListener("close", resolve);
  });
}

/** The response to a request, after asking for the token as often as it takes. */
export async function send(path, body, headers = {}) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const response = await fetch(path, {
      method: body === undefined ? "GET" : "POST",
      headers: token ? { ...headers, Authorization: `Bearer ${token}` } : headers,
      body,
    }).catch(() => Promise.reject(unanswered("the server does not answer. Is it still running?")));
    if (response.status !== 401) return response;
    await (asking ??= askForToken(token !== null).finally(() => (asking = null)));
  }
}

export const JSON_BODY = { "Content-Type": "application/json" };
const WARMING_UP = 503;
const RETRY_MILLISECONDS = 1000;

/** A GET or, with `content`, a POST. It waits for a server that is warming up. An error has its `status`. */
export async function call(path, content) {
  for (;;) {
    const response = await send(path, content && JSON.stringify(content), content && JSON_BODY);
    const reply = await response.json().catch(() => null);
    if (response.ok && reply) return reply;
    if (!reply?.error) throw unanswered(`the server's reply was cut off, with status ${response.status}`);
    if (response.status !== WARMING_UP) throw Object.assign(new Error(reply.error), { status: response.status });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}
