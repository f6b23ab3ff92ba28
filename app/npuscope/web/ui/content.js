/** Cards, figures, badges and bars. */

import { h } from "../core/dom.js";
import { sum } from "../core/numbers.js";
import { icon } from "./icons.js";

/** @import { Child } from "../core/dom.js" */
/** @typedef {"good" | "error" | "warning" | "info" | "muted"} Tone */

/** Each tone has its own shape too, so that none relies on colour. */
const TONE_ICONS = /** @type {const} */ ({
  good: "check",
  error: "close",
  warning: "alert",
  info: "info",
  muted: "dash",
});

/** @param {string} title @param {Child} aside @param {...Child} body */
export function card(title, aside, ...body) {
  const heading = h("header", "", h("h2", "", title), aside);
  return h("section", { class: "card", "aria-label": title }, heading, ...body);
}

/**
 * A titled part of a panel.
 * @param {string} title
 * @param {...Child} body
 */
export function section(title, ...body) {
  return h("section", { class: "part", "aria-label": title }, h("h4", "", title), ...body);
}

/** @param {Tone} tone @param {Child} label */
export function badge(tone, label) {
  return h("span", `badge ${tone}`, icon(TONE_ICONS[tone]), label);
}

/**
 * One headline number.
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 * @param {string} [href]
 */
export function figure(label, value, note, href) {
  const parts = [h("span", "label", label), h("strong", "", value), h("span", "note", note)];
  return href ? h("a", { class: "figure", href }, parts) : h("div", "figure", parts);
}

/** Labelled values. Those that are unknown are left out. @param {[string, Child][]} entries */
export function facts(entries) {
  const known = entries.filter(([, value]) => value !== null && value !== undefined && value !== false && value !== "");
  return h(
    "dl",
    "facts",
    known.map(([label, value]) => [h("dt", "", label), h("dd", "", value)]),
  );
}

/** Free-form values from an upload. @param {Record<string, unknown>} values */
export function attributes(values) {
  const list = facts(
    Object.entries(values).map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]),
  );
  list.classList.add("attributes");
  return list;
}

/** @param {number} share From 0 to 1. @param {string} colour A variable of theme.css. */
export function bar(share, colour = "accent") {
  const style = { width: `${Math.min(share || 0, 1) * 100}%`, background: `var(--${colour})` };
  return h("span", "bar", h("span", { style }));
}

/** @typedef {{ label: string, value: number, colour: string, text?: string }} Share */

/** Parts of a whole, side by side. @param {Share[]} parts */
export function stackedBar(parts, whole = sum(parts.map((part) => part.value))) {
  const pieces = parts
    .filter((part) => part.value > 0)
    .map(({ label, value, colour, text }) => {
      const style = { width: `${(value / whole) * 100}%`, background: `var(--${colour})` };
      return h("span", { style, title: `${label}: ${text}` });
    });
  return h("span", "stacked", pieces);
}

/** @param {string} colour */
export function swatch(colour) {
  return h("span", { class: "swatch", style: { background: `var(--${colour})` } });
}

/** @param {{ label: string, colour: string }[]} entries */
export function legend(entries) {
  return h(
    "div",
    "legend",
    entries.map(({ label, colour }) => h("span", "", swatch(colour), label)),
  );
}

/** A name that, short of room, loses the middle of its path and not its end. @param {string} name */
export function pathName(name) {
  const last = name.lastIndexOf("/");
  return last > 0 ? h("span", "path", h("span", "", name.slice(0, last)), h("span", "", name.slice(last))) : name;
}

/** @param {Child} text */
export function muted(text) {
  return h("span", "muted", text);
}
