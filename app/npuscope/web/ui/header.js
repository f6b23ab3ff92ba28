/** The bar at the top of every page. */

import { h } from "../core/dom.js";
import { toggleTheme } from "../core/theme.js";
import { iconButton, spacer } from "./controls.js";

/** @import { Child } from "../core/dom.js" */

/** @param {string} home @param {Child} place Where the user is. @param {Child} links */
export function header(home, place, links) {
  const brand = h("a", { class: "brand", href: home }, h("img", { src: "static/icon.svg", alt: "" }), "npuscope");
  const theme = iconButton("theme", "Switch between light and dark", toggleTheme);
  return h("header", "top", brand, place, spacer(), links, theme);
}
