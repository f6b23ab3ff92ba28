/** The tables that a query can name. Each unfolds to its columns. */

import { h } from "../../core/dom.js";
import { card, muted } from "../../ui/content.js";
import { textButton } from "../../ui/controls.js";
import { Region } from "../../ui/states.js";

/** @import { ProfileApi } from "../../core/api.js" */

/** Backticks mark code. @param {string | null} text */
function prose(text) {
  return text?.split("`").map((piece, place) => (place % 2 ? h("code", "", piece) : piece));
}

/** @param {Api<"SqlColumn">} column */
function columnLine({ name, type, description }) {
  return h("li", "", h("code", "", name), " ", muted(type.toLowerCase()), h("div", "muted", prose(description)));
}

/** @param {ProfileApi} api @param {Api<"SqlTable">[]} tables @param {(query: string) => unknown} run */
export function tableList(api, tables, run) {
  const entries = tables.map(({ name, description, columns }) => {
    const body = new Region(api.signal);
    const load = async () => {
      const known = columns ?? (await api.get("/sql/schema", { table: name })).tables[0].columns ?? [];
      const preview = textButton("Show its first rows", () => run(`SELECT *\nFROM ${name}\nLIMIT 100`));
      return [h("p", "", prose(description)), preview, h("ul", "", known.map(columnLine))];
    };
    const ontoggle = () => body.element.hasChildNodes() || body.show(load);
    return h("details", { ontoggle }, h("summary", "", name), body.element);
  });
  return card("Tables", null, h("div", "sql-tables", entries));
}
