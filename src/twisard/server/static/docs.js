// The API's description for people, drawn from openapi.json, with a form to try it.

import { JSON_BODY, call, send } from "./api.js";
import { card, el, load, named, table } from "./dom.js";

function trial(operation, columns) {
  const row = Object.fromEntries(Object.entries(columns).map(([name, cell]) => [name, cell.examples[0]]));
  const takesFiles = "multipart/form-data" in operation.requestBody.content;
  const input = takesFiles
    ? el("input", { id: "body", type: "file", multiple: true, required: true })
    : el("textarea", { id: "body", rows: 10, spellcheck: "false" }, JSON.stringify({ rows: [row] }, null, 2));
  const options = operation.parameters.map(({ name, schema }) => el("input", { name, type: "number", min: 0, max: schema.maximum, value: 0, required: true }));
  const reply = el("div", { "aria-live": "polite" });

  async function ask() {
    const path = `recognize?${new URLSearchParams(options.map(({ name, valueAsNumber }) => [name, valueAsNumber]))}`;
    const photos = new FormData();
    for (const file of input.files ?? []) photos.append("photos", file);
    const response = await (takesFiles ? send(path, photos) : send(path, input.value, JSON_BODY));
    return el("pre", { tabindex: 0 }, `HTTP ${response.status}\n${JSON.stringify(await response.json(), null, 2)}`);
  }
  return el(
    "form",
    { onsubmit: (event) => (event.preventDefault(), load(reply, "Asking…", ask)) },
    el("label", { for: "body" }, takesFiles ? "Photos" : "Body"),
    input,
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
    recognize.parameters.length > 0 && card("Options in the address", table("Options", ["Option", "Meaning"], meanings(recognize.parameters.map((each) => [each.name, each])))),
    card("Replies", table("Replies", ["Status", "Meaning"], meanings(Object.entries(recognize.responses)))),
  ];
});
