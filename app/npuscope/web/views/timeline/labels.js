/** The names beside the lanes. Only those in view are in the document. */

import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { muted } from "../../ui/content.js";
import { iconButton } from "../../ui/controls.js";
import { icon } from "../../ui/icons.js";
import { ROW_PX, SQUEEZABLE_DEPTHS } from "./layout.js";

/** @import { Heading, Lane, Layout, Row } from "./layout.js" */
/** @typedef {{ row: Row, y: number }} Shown */

export class Labels {
  element = h("div", "lane-labels");
  /** @type {Map<Row, HTMLElement>} */
  #labels = new Map();

  /** @param {Layout} layout @param {() => unknown} changed */
  constructor(layout, changed) {
    this.layout = layout;
    this.changed = changed;
  }

  /** @param {Shown[]} shown @param {number} edge Where the pinned lanes end. */
  show(shown, edge) {
    const focused = this.element.querySelector(":focus")?.getAttribute("data-key");
    const labels = new Map(shown.map(({ row }) => [row, this.#labels.get(row) ?? this.#label(row)]));
    for (const { row, y } of shown) {
      const height = row.kind === "lane" && row.pinned ? Math.min(row.height, edge - y) : row.height;
      Object.assign(labels.get(row)?.style ?? {}, { top: `${y}px`, height: `${height}px` });
    }
    const same = labels.size === this.#labels.size && shown.every(({ row }) => this.#labels.has(row));
    this.#labels = labels;
    if (same) return;
    this.element.replaceChildren(...labels.values());
    /** @type {HTMLElement | null} */ (this.element.querySelector(`[data-key="${focused}"]`))?.focus({
      preventScroll: true,
    });
  }

  /** @param {Row} row */
  #label(row) {
    const label = row.kind === "heading" ? this.#heading(row) : this.#lane(row);
    label.style.setProperty("--level", String(row.level));
    return label;
  }

  /** @param {string} key */
  #flip(key) {
    this.layout.flip(key);
    this.changed();
  }

  /** @param {Heading} heading */
  #heading({ key, name, open, tracks }) {
    const props = { class: "heading", title: name, "data-key": key, "aria-expanded": String(open) };
    const onclick = () => this.#flip(key);
    return h(
      "button",
      { ...props, onclick },
      icon(open ? "down" : "right"),
      h("span", "name", name),
      !open && muted(count(tracks.length)),
    );
  }

  /** @param {Lane} lane */
  #lane({ key, track, pinned, rowHeight, within }) {
    const pin = iconButton("pin", `${pinned ? "Unpin" : "Pin"} ${track.name}`, () => {
      this.layout.togglePin(track.id);
      this.changed();
    });
    pin.dataset.key = `pin-${key}`;
    const full = rowHeight === ROW_PX;
    const squeeze = iconButton(full ? "up" : "down", `${full ? "Squeeze" : "Expand"} ${track.name}`, () =>
      this.#flip(key),
    );
    squeeze.dataset.key = key;
    squeeze.classList.toggle("lasting", !full);
    const title = `${within} · ${track.name}\n${plural(track.count, track.kind === "counter" ? "sample" : "slice")}`;
    const name = h("span", { class: "name", title }, track.name, pinned && muted(` ${within}`));
    return h("div", `lane ${pinned ? "pinned" : ""}`, name, track.depths >= SQUEEZABLE_DEPTHS && squeeze, pin);
  }
}
