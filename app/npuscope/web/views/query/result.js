/** A query's rows. Ids of slices and tasks open the timeline. */

import { h } from "../../core/dom.js";
import { count, duration, plural } from "../../core/format.js";
import { badge, card, muted } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty } from "../../ui/states.js";
import { table } from "../../ui/table.js";

const SLICE_COLUMN = /^(parent|launch|operator|link|forward|source|target|(\w+_)?slice)(_\d+)?$/;
const TASK_COLUMN = /^(\w+_)?task(_\d+)?$/;
const LONGEST_CELL = 200;
const LONGEST_TITLE = 4000;

/**
 * What the integers of a column refer to. A bare `id` is known only by the columns beside it.
 * @param {string} name
 * @param {string[]} names
 */
function referent(name, names) {
  const has = (/** @type {string[]} */ ...wanted) => wanted.every((one) => names.includes(one));
  if (name === "id" && names.includes("id_1")) return null;
  if (name === "id") return has("track", "depth", "parent") ? "slice" : has("task_type", "slice") ? "task" : null;
  if (name === "source" && !has("target")) return null;
  return SLICE_COLUMN.test(name) ? "slice" : TASK_COLUMN.test(name) ? "task" : null;
}

/** @param {unknown} value @param {string} name */
function shown(value, name) {
  if (value === null) return muted("null");
  if (typeof value === "number" && name.endsWith("_ns")) return h("span", { title: duration(value) }, count(value));
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return h("span", { class: "cell", title: text.slice(0, LONGEST_TITLE) }, text.slice(0, LONGEST_CELL));
}

/** @param {Context} context @param {string} query @param {Api<"SqlResult">} result @param {number} ms */
export function resultCard({ api, to, profile }, query, { columns: names, rows, truncated }, ms) {
  /** @type {import("../../ui/table.js").Column<unknown[]>[]} */
  const columns = names.map((name, place) => {
    const target = referent(name, names);
    return {
      title: name,
      kind: rows.some((row) => typeof row[place] === "number") ? "number" : undefined,
      cell: ({ [place]: value }) =>
        target && typeof value === "number" && Number.isInteger(value) && value >= 0
          ? link(value, to("timeline", { [target]: value }))
          : shown(value, name),
    };
  });
  const size = truncated ? `The first ${count(rows.length)} rows. A download has them all` : plural(rows.length, "row");
  const downloads = tableDownloads((format) => api.url("/sql.{format}", { format }), { query });
  const warning = profile.complete === false && badge("warning", link("The profile is incomplete", to("report")));
  const aside = h("div", "row wide", warning, muted(`${size} · ${count(Math.round(ms))} ms`), downloads);
  return card("Result", aside, rows.length ? h("div", "capped", table(columns, rows)) : empty("No rows"));
}
