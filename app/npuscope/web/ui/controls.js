/** Buttons and fields. */

import { h } from "../core/dom.js";
import { debounced } from "../core/tasks.js";
import { icon } from "./icons.js";

/** @import { Child } from "../core/dom.js" */
/** @import { IconName } from "./icons.js" */

const TYPING_MS = 180;

/** @param {Child} label @param {() => unknown} onclick */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: `button ${kind}`, onclick }, label);
}

/**
 * An action that reads as a link.
 * @param {Child} label
 * @param {() => unknown} onclick
 */
export function textButton(label, onclick) {
  return h("button", { type: "button", class: "link", onclick }, label);
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  return h("button", { type: "button", class: "icon-button", title: label, "aria-label": label, onclick }, icon(name));
}

/** @param {Child} label @param {string} href */
export function link(label, href) {
  return h("a", { href }, label);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => unknown} onchange Called when typing pauses.
 */
export function searchField(label, value, onchange) {
  /** @type {HTMLInputElement} */
  const input = h("input", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
    maxlength: 300,
    oninput: debounced(() => input.isConnected && onchange(input.value.trim()), TYPING_MS),
  });
  return h("label", "search", icon("search"), input);
}

/**
 * @template {string | number} Value
 * @param {string} label
 * @param {[Value, string][]} options
 * @param {Value} chosen
 * @param {(value: Value) => unknown} onchange
 */
export function select(label, options, chosen, onchange) {
  /** @type {HTMLSelectElement} */
  const element = h(
    "select",
    { "aria-label": label, onchange: () => onchange(options[element.selectedIndex][0]) },
    options.map(([value, text]) => h("option", { selected: value === chosen }, text)),
  );
  return element;
}

/**
 * A few choices side by side.
 * @template {string} Value
 * @param {string} label
 * @param {[Value, string][]} options
 * @param {Value} chosen
 * @param {(value: Value) => unknown} onchange
 */
export function segments(label, options, chosen, onchange) {
  const buttons = options.map(([value, text]) => {
    const onclick = () => {
      buttons.forEach((each, position) => (each.ariaPressed = String(options[position][0] === value)));
      onchange(value);
    };
    return h("button", { type: "button", "aria-pressed": String(value === chosen), onclick }, text);
  });
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/** @param {...Child} children */
export function toolbar(...children) {
  return h("div", "toolbar", ...children);
}

export function spacer() {
  return h("span", "spacer");
}
