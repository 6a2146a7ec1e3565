// The API's description for people, drawn from openapi.json, with a form to try it.

import { JSON_BODY, call, send } from "./api.js";
import { card, count, el, load, named, table } from "./dom.js";

const MOST_ANSWERS = 100; // A log has an answer for each of its thousands of rows.

/** JSON with an indented line for each cell, and for each channel of a signal. */
const written = (body) => JSON.stringify(body, null, 2).replace(/\[\n[-\d.,\s]+\]/g, (samples) => `[${JSON.parse(samples).join(", ")}]`);

function trial(operation, columns) {
  const row = Object.fromEntries(Object.entries(columns).map(([name, cell]) => [name, cell.examples[0]]));
  const [field, { title } = {}] = Object.entries(operation.requestBody.content["multipart/form-data"]?.schema.properties ?? {})[0] ?? [];
  // A photo has no example that could be typed.
  const body = Object.values(row).some((cell) => cell !== null) || !field ? el("textarea", { id: "body", rows: 10, spellcheck: "false" }, written({ rows: [row] })) : null;
  const files = field && el("input", { id: "files", type: "file", multiple: true, required: !body });
  const options = operation.parameters.map(({ name, schema }) => el("input", { name, type: "number", min: 0, max: schema.maximum, value: 0, required: true }));
  const reply = el("div", { "aria-live": "polite" });

  async function ask() {
    const path = `recognize?${new URLSearchParams(options.map(({ name, valueAsNumber }) => [name, valueAsNumber]))}`;
    const form = new FormData();
    for (const file of files?.files ?? []) form.append(field, file);
    const response = await (form.has(field) ? send(path, form) : send(path, body.value, JSON_BODY));
    const content = await response.json();
    const nMore = content.answers?.splice(MOST_ANSWERS).length;
    return el("pre", { tabindex: 0 }, `HTTP ${response.status}\n${written(content)}`, nMore > 0 && `\n… and ${count(nMore, "more answer")}`);
  }
  return el(
    "form",
    { onsubmit: (event) => (event.preventDefault(), load(reply, "Asking…", ask)) },
    body && [el("label", { for: "body" }, "Body"), body],
    files && [el("label", { for: "files" }, title, body && ", in place of the body"), files],
    el("div", { class: "line choosing" }, options.map((option) => el("label", {}, option.name, " ", option)), el("button", { class: "primary" }, "Send")),
    reply,
  );
}

load(document.querySelector("main"), "Loading…", async () => {
  const { info, paths, components } = await call("openapi.json");
  const recognize = paths["/recognize"].post;
  const columns = components.schemas.Row.properties;
  document.getElementById("model").textContent = info.title;
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { summary }]) => [el("code", {}, `${method.toUpperCase()} ${path}`), summary]),
  );
  const meanings = (pairs) => pairs.map(([name, { description }]) => [named(name), description]);
  return [
    card("Routes", table("Routes", ["Route", "What it does"], [...routes, [el("code", {}, "GET /openapi.json"), "This description, for programs."]])),
    card("Try /recognize", el("p", {}, recognize.description), trial(recognize, columns)),
    card("Columns", el("p", {}, "Each row needs all of these. An empty cell is null."), table("Columns", ["Column", "Holds"], meanings(Object.entries(columns)))),
    components.schemas.Sample && card("Columns of a log", table("Columns of a log", ["Column", "Holds"], meanings(Object.entries(components.schemas.Sample.properties)))),
    recognize.parameters.length > 0 && card("Options in the address", table("Options", ["Option", "Meaning"], meanings(recognize.parameters.map((each) => [each.name, each])))),
    card("Replies", table("Replies", ["Status", "Meaning"], meanings(Object.entries(recognize.responses)))),
  ];
});
