/** A chart's keys, and the buttons and the help that go with them. */

import { h, isSpokenFor } from "../core/dom.js";
import { facts } from "../ui/content.js";
import { iconButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialogs.js";

/** @import { Span } from "./span.js" */

const SHARED_HELP = /** @type {[string, string][]} */ ([
  ["W  S", "Zoom in and out, about the pointer"],
  ["A  D", "Pan left and right"],
  ["F", "Zoom to the selection"],
  ["0", "Show everything"],
  ["Esc", "Clear the selection"],
]);

/**
 * Binds the keys, and returns the toolbar's buttons.
 * @param {Span[]} spans
 * @param {Record<string, () => unknown>} keys By `KeyboardEvent.key`.
 * @param {[string, string][]} help
 * @param {AbortSignal} signal
 */
export function chartControls(spans, keys, help, signal) {
  const fit = () => spans.forEach((span) => span.fit());
  const explain = () => openDialog("Keys and mouse", h("div", "help", facts([...SHARED_HELP, ...help])));
  const actions = new Map(Object.entries({ 0: fit, "?": explain, ...keys }));
  /** @param {KeyboardEvent} event */
  const press = (event) => {
    const action = actions.get(event.key) ?? actions.get(event.key.toLowerCase());
    if (!action || isSpokenFor(event)) return;
    event.preventDefault();
    action();
  };
  addEventListener("keydown", press, { signal });
  return h(
    "div",
    "row tight",
    iconButton("plus", "Zoom in (W)", () => spans[0].zoom(0.5, 0.5)),
    iconButton("minus", "Zoom out (S)", () => spans[0].zoom(2, 0.5)),
    iconButton("fit", "Show everything (0)", fit),
    iconButton("keys", "Keys and mouse (?)", explain),
  );
}
