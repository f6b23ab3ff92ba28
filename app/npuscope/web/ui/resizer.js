/** The handle between a chart and its panel. */

import { h } from "../core/dom.js";
import { clamp } from "../core/numbers.js";

const SMALLEST_PX = 120;
const KEY_STEP_PX = 32;

/**
 * Goes before the panel, which grows as the handle moves up or left.
 * @param {HTMLElement} panel
 * @param {"height" | "width"} side
 */
export function resizer(panel, side) {
  /** @param {number} growth */
  const grow = (growth) => {
    const room = panel.parentElement?.getBoundingClientRect()[side] ?? 0;
    const size = clamp(panel.getBoundingClientRect()[side] + growth, SMALLEST_PX, room - 2 * SMALLEST_PX);
    panel.style.setProperty(side, `${size}px`);
  };
  /** @type {HTMLElement} */
  const handle = h("div", {
    class: `resizer ${side}`,
    role: "separator",
    tabindex: 0,
    "aria-label": "Resize the panel",
    "aria-orientation": side === "height" ? "horizontal" : "vertical",
    onpointerdown: (event) => handle.setPointerCapture(event.pointerId),
    onpointermove: (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      const { top, left } = panel.getBoundingClientRect();
      grow(side === "height" ? top - event.clientY : left - event.clientX);
    },
    onkeydown: (event) => {
      const direction = { ArrowUp: 1, ArrowLeft: 1, ArrowDown: -1, ArrowRight: -1 }[event.key];
      if (!direction) return;
      event.stopPropagation();
      grow(direction * KEY_STEP_PX);
    },
  });
  return handle;
}
