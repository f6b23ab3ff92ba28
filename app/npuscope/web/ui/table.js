/** Tables. The server sorts and pages them, so they serve a million rows as well as ten. */

import { bookmark } from "../core/bookmarks.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { largest } from "../core/numbers.js";
import { bar, muted, pathName } from "./content.js";
import { button } from "./controls.js";
import { toast } from "./dialogs.js";
import { icon } from "./icons.js";
import { Region } from "./states.js";

/** @import { Child } from "../core/dom.js" */
/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {"name" | "number" | "prose" | "wide"} [kind] A name takes the spare width and is cut short; prose wraps.
 * @property {string} [sort] The field that the server sorts by.
 * @property {(row: Row) => number | null} [bar] Drawn against the largest of the rows shown.
 * @property {(row: Row) => unknown} [known] The column is left out if this is null in every row.
 */
/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {(row: Row) => unknown} [onpick] Makes rows selectable, by mouse or keyboard.
 * @property {(row: Row) => boolean} [picked]
 * @property {string} [sort]
 * @property {(sort: string) => unknown} [onsort]
 */

/** @template Row @param {Column<Row>} column @param {TableOptions<Row>} options */
function heading({ title, kind, sort: field, bar: barred }, { sort, onsort }) {
  const props = { class: `${kind ?? ""} ${barred ? "barred" : ""}`, scope: "col" };
  if (!field || !onsort) return h("th", props, title);
  const order = sort === field ? "ascending" : sort === `-${field}` ? "descending" : null;
  const descend = order ? order === "ascending" : kind === "number" || barred;
  const onclick = () => onsort(descend ? `-${field}` : field);
  const arrow = order && icon(order === "ascending" ? "up" : "down");
  return h(
    "th",
    { ...props, "aria-sort": order },
    h("button", { type: "button", "data-sort": field, onclick }, title, arrow),
  );
}

/** @template Row @param {Column<Row>} column @param {Row[]} rows */
function cellMaker(column, rows) {
  const most = column.bar ? largest(rows.map(column.bar)) : 0;
  return (/** @type {Row} */ row) => {
    const content = column.cell(row);
    if (column.bar) return h("td", "barred", h("div", "", h("span", "", content), bar((column.bar(row) ?? 0) / most)));
    if (column.kind !== "name") return h("td", column.kind ?? "", content);
    const name = h("div", "", typeof content === "string" ? pathName(content) : content);
    return h("td", { class: "name", title: name.textContent }, name);
  };
}

/** @param {HTMLTableRowElement} line @param {() => unknown} pick */
function makeSelectable(line, pick) {
  line.tabIndex = 0;
  line.addEventListener("click", (event) => {
    if (event.target instanceof Element && event.target.closest("a, button")) return;
    line.parentElement?.querySelector("[aria-current]")?.removeAttribute("aria-current");
    line.ariaCurrent = "true";
    pick();
  });
  line.addEventListener("keydown", (event) => {
    const next = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling, Enter: line }[event.key];
    if (event.target !== line || !(next instanceof HTMLElement)) return;
    event.preventDefault();
    if (next === line) line.click();
    else next.focus();
  });
}

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows @param {TableOptions<Row>} options */
export function table(columns, rows, options = {}) {
  const shown = columns.filter(({ known }) => !known || rows.some((row) => (known(row) ?? null) !== null));
  const makers = shown.map((column) => cellMaker(column, rows));
  const lines = rows.map((row) => {
    const line = h(
      "tr",
      { "aria-current": options.picked?.(row) && "true" },
      makers.map((make) => make(row)),
    );
    if (options.onpick) makeSelectable(line, () => options.onpick?.(row));
    return line;
  });
  const head = h(
    "thead",
    "",
    h(
      "tr",
      "",
      shown.map((column) => heading(column, options)),
    ),
  );
  return h("div", "table", h("table", "", head, h("tbody", "", lines)));
}

/**
 * A table over a list route.
 * @template Row
 */
export class PagedTable {
  /** How many rows each table of this view shows after "Show more". */
  #lengths = bookmark().rows;

  /**
   * @param {AbortSignal} signal
   * @param {TableOptions<Row> & {
   *   columns: Column<Row>[] | (() => Column<Row>[]),
   *   load: (page: { sort?: string, cursor?: string }, signal: AbortSignal) => Promise<Page<Row>>,
   *   empty: () => Child | Promise<Child>,
   * }} options
   */
  constructor(signal, options) {
    this.options = options;
    this.sort = options.sort;
    this.region = new Region(signal);
    this.element = this.region.element;
    this.refresh().then(() => {
      const [picked, frame] = [this.element.querySelector("[aria-current]"), this.element.parentElement];
      if (picked instanceof HTMLElement && frame) frame.scrollTop = picked.offsetTop - frame.clientHeight / 2;
    });
  }

  get #columns() {
    const { columns } = this.options;
    return typeof columns === "function" ? columns() : columns;
  }

  /** Tells this table from the others in its view. */
  get #name() {
    return this.#columns.map(({ title }) => title).join();
  }

  /** Starts again from the first page, as after a change of filter. */
  reload() {
    this.#lengths.delete(this.#name);
    return this.refresh();
  }

  /** Fetches as many rows as were shown. */
  refresh() {
    return this.region.show(async (signal) => {
      let page = await this.options.load({ sort: this.sort }, signal);
      while (page.next && page.items.length < (this.#lengths.get(this.#name) ?? 0))
        page = await this.#extended(page, signal);
      return page.items.length ? this.#draw(page, signal) : this.options.empty();
    });
  }

  /** @param {Page<Row>} page @param {AbortSignal} signal @returns {Promise<Page<Row>>} */
  async #extended({ items, next }, signal) {
    const more = await this.options.load({ sort: this.sort, cursor: next ?? undefined }, signal);
    return { ...more, items: [...items, ...more.items] };
  }

  /** @param {string} sort */
  async #sortBy(sort) {
    this.sort = sort;
    this.options.onsort?.(sort);
    await this.reload();
    /** @type {HTMLElement | null} */ (this.element.querySelector("[aria-sort] button"))?.focus();
  }

  /** @param {Page<Row>} page @param {AbortSignal} signal @returns {Child} */
  #draw(page, signal) {
    const [{ items, total, next }, { onpick, picked }] = [page, this.options];
    const extend = async () => {
      const longer = await this.#extended(page, signal);
      this.#lengths.set(this.#name, longer.items.length);
      fill(this.element, this.#draw(longer, signal));
    };
    const options = { onpick, picked, sort: this.sort, onsort: (/** @type {string} */ sort) => this.#sortBy(sort) };
    const shown = muted(`${count(items.length)} of ${count(total)}`);
    return [
      table(this.#columns, items, options),
      next &&
        h(
          "footer",
          "more",
          shown,
          button("Show more", () => extend().catch(toast)),
        ),
    ];
  }
}
