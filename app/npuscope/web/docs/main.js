/** The API reference, drawn from the server's own OpenAPI document. */

import { getJson } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { words } from "../core/format.js";
import { startTheme } from "../core/theme.js";
import { link, searchField } from "../ui/controls.js";
import { header } from "../ui/header.js";
import { Region } from "../ui/states.js";
import { methodBadge, operationSection } from "./operation.js";
import { prose, Schemas } from "./schemas.js";

/** @import { Operation } from "./operation.js" */

const ERRORS =
  "A refusal is an RFC 9457 problem document, whose `detail` names the cause and the remedy. " +
  "Off loopback, send the header `Authorization: Bearer TOKEN`.";

/** @param {Operation[]} operations @returns {[string, Operation[]][]} */
function byTag(operations) {
  const tags = new Set(operations.map(({ tags }) => tags?.[0] ?? "other"));
  return [...tags].map((tag) => [words(tag), operations.filter(({ tags }) => (tags?.[0] ?? "other") === tag)]);
}

/** @param {Operation[]} operations */
function contents(operations) {
  const list = h("div");
  /** @param {string} text */
  const show = (text) => {
    const matching = operations.filter(({ path, summary }) =>
      `${path} ${summary}`.toLowerCase().includes(text.toLowerCase()),
    );
    /** @param {Operation} operation */
    const entry = (operation) =>
      link([methodBadge(operation), words(operation.summary.toLowerCase())], `#${operation.operationId}`);
    fill(
      list,
      byTag(matching).map(([tag, its]) => [h("h4", "", tag), its.map(entry)]),
    );
  };
  show("");
  return h("nav", { class: "contents", "aria-label": "Routes" }, searchField("Filter routes", "", show), list);
}

async function reference() {
  const { info, paths, components } = await getJson("openapi.json");
  const schemas = new Schemas(components.schemas);
  /** @type {Operation[]} */
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method })),
  );
  const sections = byTag(operations).map(([tag, its]) => [
    h("h2", "", tag),
    its.map((each) => operationSection(each, schemas)),
  ]);
  const introduction = [
    h("h1", "", `${info.title} ${info.version}`),
    h("p", "", prose(info.description)),
    h("p", "", prose(ERRORS)),
  ];
  return [contents(operations), h("div", "routes", introduction, sections)];
}

startTheme();
const page = new Region(new AbortController().signal, "reference");
document.body.append(
  header(".", h("div", "place", h("h1", "", "API reference")), link("openapi.json", "openapi.json")),
  h("main", "", page.element),
);
await page.show(reference);
document.getElementById(location.hash.slice(1))?.scrollIntoView();
