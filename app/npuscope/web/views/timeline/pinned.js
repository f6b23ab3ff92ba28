/** The part above the scrolling lanes where the pinned ones lie. When they do not fit, it scrolls too. */

import { wheelPixels } from "../../chart/gestures.js";
import { h } from "../../core/dom.js";

const MOST_SHARE = 0.7;

export class PinnedArea {
  height = 0;
  scrolled = 0;
  #filler = h("div");

  /** @param {() => unknown} redraw */
  constructor(redraw) {
    const onscroll = () => {
      this.scrolled = Math.round(this.bar.scrollTop);
      redraw();
    };
    /** @type {HTMLElement} */
    this.bar = h("div", { class: "pinned-bar", "aria-label": "Pinned lanes", hidden: true, onscroll }, this.#filler);
  }

  /** @param {number} wanted The height of the pinned lanes. @param {number} room */
  fit(wanted, room) {
    this.height = Math.min(wanted, Math.round(room * MOST_SHARE));
    this.bar.hidden = this.height === wanted;
    this.bar.style.height = `${this.height}px`;
    this.#filler.style.height = `${wanted}px`;
    this.scrolled = Math.min(this.scrolled, wanted - this.height);
  }

  /** Takes the turns of the wheel over the pinned lanes that nothing else has used. @param {HTMLElement} stage */
  followWheel(stage) {
    /** @param {WheelEvent} event */
    const turn = (event) => {
      const isOver = event.clientY - stage.getBoundingClientRect().top < this.height;
      if (this.bar.hidden || !isOver || event.defaultPrevented || event.ctrlKey) return;
      event.preventDefault();
      this.bar.scrollTop += wheelPixels(event, event.deltaY);
    };
    stage.addEventListener("wheel", turn, { passive: false });
  }
}
