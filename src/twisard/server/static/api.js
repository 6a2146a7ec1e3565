// Calling the server. The token lives in this tab alone, and in no cookie, which other sites could ride on.

import { el, failure, modal } from "./dom.js";

const TOKEN = "twisard token";
let asking = null;

function askForToken(wasWrong) {
  return new Promise((resolve) => {
    const input = el("input", { type: "password", id: "token", required: true, pattern: "\\s*[!-~]+\\s*" });
    const form = el(
      "form",
      { method: "dialog", onsubmit: () => sessionStorage.setItem(TOKEN, input.value.trim()) },
      el("h2", {}, "This server needs its token"),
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
    }).catch(() => Promise.reject(new Error("the server does not answer. Is it still running?")));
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
    if (response.ok) return response.json();
    const { error } = await response.json().catch(() => ({}));
    if (response.status !== WARMING_UP || !error) {
      throw Object.assign(new Error(error ?? `the server answered ${response.status}`), { status: response.status });
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}
