/** Search over all slices, with next and previous. */

import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { Latest } from "../../core/tasks.js";
import { iconButton, searchField } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";

/** @import { Lanes } from "./lanes.js" */
/** @import { Selection } from "./selection.js" */

/** @param {Context} context @param {Lanes} lanes @param {Selection} selection */
export function sliceSearch({ api, address, signal }, lanes, selection) {
  const latest = new Latest(signal);
  const status = h("span", { class: "muted", role: "status" });
  let q = "";
  let total = 0;
  /** Among the matches: the one that is selected or, before any is, half a step short of the first in view. */
  let position = 0;
  let counted = Promise.resolve();

  /** @param {string} text */
  async function find(text) {
    q = text;
    total = 0;
    address.update({ q });
    lanes.painter.highlight(q);
    lanes.redraw();
    const request = latest.next();
    status.textContent = "";
    if (!q) return;
    const found = await api.get("/search", { q, from_ns: Math.floor(lanes.span.start), limit: 1 }, request);
    total = found.total;
    position = found.first - 0.5;
    status.textContent = total ? plural(total, "match", "matches") : "No matches";
  }

  /** @param {string} text */
  function change(text) {
    if (text !== q) counted = find(text).catch(toast);
  }

  /** @param {-1 | 1} direction */
  async function step(direction) {
    change(input.value.trim());
    await counted;
    if (!total) return;
    position = ((direction > 0 ? Math.floor(position + 1) : Math.ceil(position - 1)) + total) % total;
    status.textContent = `${count(position + 1)} of ${count(total)}`;
    const found = await api.get("/search", { q, cursor: String(position), limit: 1 }, latest.next()).catch(toast);
    if (found) selection.follow(found.items[0].id);
  }

  const field = searchField("Search slices", address.text("q"), change);
  const input = /** @type {HTMLInputElement} */ (field.querySelector("input"));
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
    if (event.key !== "Escape") return;
    event.preventDefault(); // which would empty the field
    lanes.element.focus();
  });
  change(address.text("q"));
  const previous = iconButton("up", "Previous match (Shift+Enter)", () => step(-1));
  const next = iconButton("down", "Next match (Enter)", () => step(1));
  return { element: h("div", "row tight", field, previous, next, status), input };
}
