/** One route of the reference: its parameters, reply fields, example and curl line. */

import { h } from "../core/dom.js";
import { token } from "../core/token.js";
import { prose } from "./schemas.js";

/** @import { Schema, Schemas } from "./schemas.js" */
/** @typedef {Record<string, { schema?: Schema, example?: unknown }>} Content By media type. */
/**
 * @typedef {object} Operation
 * @property {string} method
 * @property {string} path
 * @property {string} operationId
 * @property {string} summary
 * @property {string} [description]
 * @property {string[]} [tags]
 * @property {{ name: string, in: string, required?: boolean, description?: string, schema: Schema }[]} [parameters]
 * @property {{ content: Content }} [requestBody]
 * @property {Record<string, { description?: string, content?: Content }>} responses
 */

const JSON_TYPE = "application/json";

/** @param {Operation} operation @param {Schemas} schemas */
function curlLine({ method, path, parameters = [], requestBody, responses }, schemas) {
  /** @param {string} name */
  const variable = (name) => `$${name.toUpperCase()}`;
  const query = parameters
    .filter((each) => each.in === "query" && each.required)
    .map(({ name }) => `${name}=${variable(name)}`);
  const url = new URL(".", location.href) + path.slice(1).replace(/{(\w+)}/g, (_, name) => variable(name));
  const body = requestBody?.content ?? {};
  const json = body[JSON_TYPE]?.schema;
  const replyTypes = Object.keys(responses[200]?.content ?? {});
  const words = [
    "curl",
    method !== "get" && !(method === "post" && requestBody) && `-X ${method.toUpperCase()}`,
    token.get() && '-H "Authorization: Bearer $NPUSCOPE_TOKEN"',
    replyTypes.length > 0 && !replyTypes.includes(JSON_TYPE) && !replyTypes.includes("text/plain") && "-OJ",
    json && `-H 'Content-Type: ${JSON_TYPE}' -d '${JSON.stringify(schemas.sample(json))}'`,
    !json && requestBody && ("multipart/form-data" in body ? '-F "file=@$FILE"' : '--data-binary "@$FILE"'),
    `"${[url, query.join("&")].filter(Boolean).join("?")}"`,
  ];
  return words.filter(Boolean).join(" ");
}

/** Indented, but with each list of plain values on one line. @param {unknown} value */
function exampleText(value) {
  if (typeof value === "string") return value;
  return JSON.stringify(value, null, 2).replace(/\[\n(?:\s+[^\s[{].*\n)+?\s*\]/g, (list) =>
    list.replace(/,\n\s*/g, ", ").replace(/\n\s*/g, ""),
  );
}

/** @param {Operation} operation */
export function methodBadge({ method }) {
  return h("span", `method ${method}`, method.toUpperCase());
}

/** @param {Operation} operation @param {Schemas} schemas */
export function operationSection(operation, schemas) {
  const { operationId, path, description, parameters = [], requestBody, responses } = operation;
  const lines = parameters.map(({ name, required, description, schema }) => {
    const stated = JSON.stringify(schema.default ?? []);
    return schemas.line(
      name,
      { description, ...schema },
      required ? "required" : stated === "[]" ? undefined : `default ${stated}`,
    );
  });
  const bodies = Object.entries(requestBody?.content ?? {}).map(([type, { schema }]) => [
    h("h4", "", `Body as ${type}`),
    schemas.objects(schema ?? {}).length ? schemas.fields(schema ?? {}) : h("p", "", "The file's bytes."),
  ]);
  const replies = Object.entries(responses).filter(([status]) => status !== "default");
  const contents = replies.flatMap(([, { content }]) => Object.values(content ?? {}));
  const example = contents.find((content) => content.example !== undefined)?.example;
  const statuses = replies
    .map(([status, { content }]) => [status, ...Object.keys(content ?? {})].join(" "))
    .join(", or ");
  return h(
    "section",
    { class: "operation", id: operationId },
    h("h3", "", methodBadge(operation), h("code", "", path)),
    description && h("p", "", prose(description)),
    h(
      "div",
      "halves",
      h(
        "div",
        "",
        lines.length > 0 && [h("h4", "", "Parameters"), h("div", "fields", lines)],
        bodies,
        h("h4", "", `Reply: ${statuses}`),
        schemas.fields(contents[0]?.schema ?? {}),
      ),
      h(
        "div",
        "",
        h("h4", "", "Request"),
        h("pre", "curl", curlLine(operation, schemas)),
        example !== undefined && [
          h("h4", "", "Example reply"),
          h("pre", { class: "example", tabindex: 0 }, exampleText(example)),
        ],
      ),
    ),
  );
}
