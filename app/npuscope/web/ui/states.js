/** Loading, empty and failed. */

import { fill, h } from "../core/dom.js";
import { Latest, messageOf } from "../core/tasks.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

/** @import { Child } from "../core/dom.js" */

export function loading() {
  return h("div", { class: "state loading", role: "status" }, h("span", "spinner"), "Loading…");
}

/** @param {string} title @param {...Child} advice */
export function empty(title, ...advice) {
  return h(
    "div",
    "state",
    h("h3", "", title),
    ...advice.map((part) => (typeof part === "string" ? h("p", "", part) : part)),
  );
}

/** @param {string} title @param {string} cause @param {...Child} actions */
export function failed(title, cause, ...actions) {
  const heading = h("h3", "", icon("alert"), title);
  return h("div", { class: "state failed", role: "alert" }, heading, h("p", "", cause), h("div", "row", ...actions));
}

/** A part of the page that is fetched. It keeps what it shows until the newest request has answered. */
export class Region {
  /** @param {AbortSignal} signal */
  constructor(signal, className = "") {
    this.element = h("div", `region ${className}`);
    this.latest = new Latest(signal);
  }

  /** @param {(signal: AbortSignal) => Promise<Child>} load */
  async show(load) {
    const signal = this.latest.next();
    if (!this.element.hasChildNodes()) fill(this.element, loading());
    this.element.ariaBusy = "true";
    const content = await load(signal).catch((error) =>
      failed(
        "This could not be loaded",
        messageOf(error),
        button("Try again", () => this.show(load)),
      ),
    );
    if (signal.aborted) return;
    this.element.ariaBusy = "false";
    fill(this.element, content);
  }

  clear() {
    this.latest.cancel();
    this.element.ariaBusy = "false";
    fill(this.element);
  }
}

/**
 * A region that is fetched once.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} load
 */
export function fetched(signal, load) {
  const region = new Region(signal);
  region.show(load);
  return region.element;
}
