/** Search over all slices, with next and previous. */

import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { accumulated, Latest } from "../../core/tasks.js";
import { iconButton, searchField } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";
import { BUCKETS } from "./strip.js";

/** @import { Lanes } from "./lanes.js" */
/** @import { Selection } from "./selection.js" */

/** Nested slices can start together. The selected one is looked for among this many. */
const MOST_AT_ONE_TIME = 50;

/**
 * @param {Context} context
 * @param {Lanes} lanes
 * @param {Selection} selection
 * @param {(counts: number[]) => unknown} mark Shows where in the whole profile the matches are.
 */
export function sliceSearch({ api, address, signal }, lanes, selection, mark) {
  const latest = new Latest(signal);
  const status = h("span", { class: "muted", role: "status" });
  /** @type {string | null} Null after a failure, so that the same text is searched again. */
  let q = "";
  let total = 0;
  /** @type {{ id: number, position: number } | null} The match that was stepped to last. */
  let last = null;
  let counted = Promise.resolve();

  /** @param {string} text */
  async function find(text) {
    [q, total, last] = [text, 0, null];
    address.update({ q });
    lanes.highlight(q);
    mark([]);
    const request = latest.next();
    status.textContent = "";
    if (!q) return;
    try {
      const found = await api.get("/search", { q, width: BUCKETS, limit: 1 }, request);
      total = found.total;
      mark(found.counts ?? []);
      status.textContent = total ? plural(total, "match", "matches") : "No matches";
    } catch (error) {
      if (!request.aborted) q = null;
      toast(error);
    }
  }

  /** @param {string} text */
  function change(text) {
    if (text !== q) counted = find(text);
  }

  /**
   * Where the user is among the matches: on one, or half a step before one. That is at the selected slice if it is in
   * view, and otherwise at the edge of the window from which the steps lead into it.
   * @param {string} q @param {number} steps @param {AbortSignal} request
   */
  async function positionOfUser(q, steps, request) {
    const { selected, span } = lanes;
    const here = selected && selected.start_ns <= span.end && selected.start_ns + selected.duration_ns >= span.start;
    if (here && selected.id === last?.id) return last.position;
    const from_ns = here ? selected.start_ns : steps > 0 ? Math.floor(span.start) : Math.ceil(span.end);
    const { first, items } = await api.get("/search", { q, from_ns, limit: MOST_AT_ONE_TIME }, request);
    const own = here ? items.findIndex(({ id }) => id === selected.id) : -1;
    return first + (own < 0 ? -0.5 : own);
  }

  /** @param {number} steps */
  async function move(steps) {
    change(input.value.trim());
    await Promise.all([counted, selection.loaded]);
    if (!q || !total) return;
    const request = latest.next();
    const target = (await positionOfUser(q, steps, request)) + steps;
    const position = (((steps > 0 ? Math.floor(target) : Math.ceil(target)) % total) + total) % total;
    const [{ id }] = (await api.get("/search", { q, cursor: String(position), limit: 1 }, request)).items;
    last = { id, position };
    status.textContent = `${count(position + 1)} of ${count(total)}`;
    await selection.follow(id);
  }
  const step = accumulated((steps) => move(steps).catch(toast));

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
