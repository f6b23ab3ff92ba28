/** Reads the JSON schemas of the OpenAPI document. */

import { h } from "../core/dom.js";

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string} [type]
 * @property {string} [format]
 * @property {string} [description]
 * @property {Schema[]} [anyOf]
 * @property {Schema} [items]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 * @property {unknown[]} [enum]
 * @property {unknown} [const]
 * @property {unknown} [default]
 * @property {unknown[]} [examples]
 */

export class Schemas {
  /** @param {Record<string, Schema>} named */
  constructor(named) {
    this.named = named;
  }

  /** @param {Schema} schema @returns {Schema} */
  resolve(schema) {
    return schema.$ref ? this.named[schema.$ref.split("/").at(-1) ?? ""] : schema;
  }

  /** @param {Schema} given @returns {string} */
  typeName(given) {
    const schema = this.resolve(given);
    if (schema.anyOf) return [...new Set(schema.anyOf.map((choice) => this.typeName(choice)))].join(" or ");
    if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(", ");
    if (schema.format === "binary") return "file";
    if ("const" in schema) return JSON.stringify(schema.const);
    return schema.items ? `list of ${this.typeName(schema.items)}` : (schema.type ?? "any");
  }

  /** The objects that a value is, may be, or is a list of. @param {Schema} given @returns {Schema[]} */
  objects(given) {
    const schema = this.resolve(given);
    if (schema.properties) return [schema];
    return (schema.anyOf ?? (schema.items ? [schema.items] : [])).flatMap((inner) => this.objects(inner));
  }

  /** @param {string} name @param {Schema} schema @param {string} [remark] */
  line(name, schema, remark) {
    const description = schema.description && h("p", "", prose(schema.description));
    return h(
      "div",
      "line",
      h("code", "", name),
      h("span", "muted", this.typeName(schema), remark && `; ${remark}`),
      description,
    );
  }

  /**
   * A value's fields. Inner objects are built when they are unfolded, which also ends a schema that holds itself.
   * @param {Schema} schema
   * @returns {HTMLElement[]}
   */
  fields(schema) {
    return this.objects(schema).map(({ description, properties = {} }) => {
      const items = Object.entries(properties).map(([name, field]) => {
        if (!this.objects(field).length) return this.line(name, field);
        const unfold = () => details.childElementCount === 1 && details.append(...this.fields(field));
        const details = h(
          "details",
          { ontoggle: unfold, open: name === "items" },
          h("summary", "", this.line(name, field)),
        );
        if (details.open) unfold(); // at once, or the page would shift after a link has scrolled it
        return details;
      });
      return h("div", "fields", description && h("p", "muted", prose(description)), items);
    });
  }

  /** The least that a request's body must hold. @param {Schema} given @returns {unknown} */
  sample(given) {
    const schema = this.resolve(given);
    const stated = schema.examples?.[0] ?? schema.enum?.[0] ?? schema.default;
    if (stated !== undefined) return stated;
    if (schema.anyOf) return this.sample(schema.anyOf[0]);
    if (schema.items) return [this.sample(schema.items)];
    const { properties, required = [] } = schema;
    if (properties) return Object.fromEntries(required.map((name) => [name, this.sample(properties[name])]));
    return schema.type === "string" ? "…" : schema.type === "boolean" ? false : 1;
  }
}

/** Text in which backticks mark code. @param {string} text */
export function prose(text) {
  return text.split("`").map((piece, position) => (position % 2 ? h("code", "", piece) : piece));
}
