/** What is under the pointer. */

import { fill, h } from "../core/dom.js";

/** @import { Child } from "../core/dom.js" */

const GAP_PX = 14;

export class Tooltip {
  element = h("div", { class: "tooltip", role: "tooltip", hidden: true });

  /** @param {MouseEvent} event @param {Child[] | null} lines The first is the title. Null hides the tooltip. */
  show({ clientX: x, clientY: y }, lines) {
    this.element.hidden = !lines;
    if (!lines) return;
    fill(
      this.element,
      lines.filter(Boolean).map((line) => h("div", "", line)),
    );
    const across = x > innerWidth * 0.7 ? `calc(${x - GAP_PX}px - 100%)` : `${x + GAP_PX}px`;
    const down = y > innerHeight * 0.8 ? `calc(${y - GAP_PX}px - 100%)` : `${y + GAP_PX}px`;
    this.element.style.translate = `${across} ${down}`;
  }

  hide = () => (this.element.hidden = true);
}
